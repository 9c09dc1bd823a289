"""A package index on loopback in the layout of PyTorch's, with tiny wheels that really install.

As on the real one, what is missing answers 403, only allow-listed projects have a page, torch requires what
its real wheels do, old nightlies are served but not listed, wheels have a `.metadata` file beside them,
and a torchvision nightly may pin the torch of the day before.
An ordinary index, with upload times, is under /simple.
"""

import contextlib
import html
import io
import re
import threading
import zipfile
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.requirements import Requirement

from runner.axes.syntax import wheel_cuda
from runner.catalog.numbers import numbers
from runner.model import Site

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
# Of the projects that PyTorch's index copies from the ordinary one, those that matter here. It lacks
# `future` and `dataclasses`.
_COPIED = re.compile(
    r"filelock|fsspec|jinja2|markupsafe|mpmath|networkx|numpy|pillow|setuptools|sympy|typing-extensions"
    r"|nvidia-[\w-]+"
)
_COPY_PAGE = re.compile(r"/whl/(?:nightly/|test/)?(?:cpu|cu\d+)/([\w-]+)/")
_OLD = ' data-upload-time="2020-01-01T12:00:00Z"'
_CUDA_LIBRARIES = {
    "cu118": ["nvidia-cuda-runtime-cu11==11.8.89", "nvidia-cublas-cu11==11.11.3.6"],
    "cu121": ["nvidia-cuda-runtime-cu12==12.1.105", "nvidia-cublas-cu12==12.1.3.1"],
}


def real_requirements(version):
    """What that torch wheel requires, less Triton and most of the CUDA libraries."""
    series = numbers(version)[:2]
    if series < (1, 8):
        needs = {"1.6.0": ["future"], "1.7.0": ["future", "dataclasses", "typing-extensions"]}
        return ["numpy", *needs.get(version.partition("+")[0], ["typing-extensions"])]
    if series < (2, 0):
        return ["typing-extensions"]
    needs = ["filelock", "typing-extensions", "sympy", "networkx", "jinja2", *["fsspec"] * (series > (2, 0))]
    # Earlier wheels on this index hold the libraries themselves.
    return needs + (_CUDA_LIBRARIES.get(version.partition("+")[2], []) if series >= (2, 2) else [])


def wheel(name, version, tag="py3-none-any", requires=(), files=None):
    """The file's name, its content and its metadata."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in requires)
    contents = {
        f"{module}/__init__.py": f"__version__ = {version!r}\n",
        **(files or {}),
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in contents.items():
            archive.writestr(path, text)
    return f"{module}-{version}-{tag}.whl", buffer.getvalue(), metadata.encode()


class TorchIndex:
    def __init__(self, address):
        self.address = address
        self.site = Site(index_url=f"{address}/simple", torch_index_url=f"{address}/whl")
        self.files = {}
        self.links = defaultdict(list)
        self.dependencies = defaultdict(dict)  # links to stubs, for a project that no test has added
        self.requests = []
        self.bytes_in_ranges = 0
        self.authorization = None  # when set, the header that every request must carry

    def add_torch(self, version, *, pythons=PYTHONS, requires=None, **options):
        """`version` has its suffix, such as 2.0.1+cu118, which also picks the folder."""
        if requires is None:
            requires = real_requirements(version)
            for need in map(Requirement, requires):
                filename, content, _ = wheel(need.name, str(need.specifier).lstrip("=") or "0.1")
                self.files[f"/files/{filename}"] = content
                self.dependencies[f"/simple/{need.name}/"][filename] = _link(f"/files/{filename}", _OLD)
        cuda = None if wheel_cuda(version) == "cpu" else wheel_cuda(version)
        files = {
            "torch/__init__.py": "from . import version\nfrom .version import __version__\n",
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
        }
        self.add_build("torch", version, pythons=pythons, requires=requires, files=files, **options)

    def add_build(
        self,
        name,
        version,
        *,
        pythons=PYTHONS,
        requires=(),
        files=None,
        listed=True,
        metadata=True,
        folder=None,
        abi=None,
    ):
        """`abi`, such as py3-none, makes one wheel for all Pythons."""
        channel = "/whl/nightly" if ".dev" in version else "/whl"
        folder = folder or f"{channel}/{version.partition('+')[2]}"
        for tag in [abi] if abi else ["cp{0}-cp{0}".format(python.replace(".", "")) for python in pythons]:
            filename, content, described = wheel(name, version, f"{tag}-linux_x86_64", requires, files)
            self.files[f"{folder}/{filename}"] = content
            if metadata:
                self.files[f"{folder}/{filename}.metadata"] = described
            if listed:
                attributes = ' data-core-metadata="true"' if metadata else ""
                self.links[f"{folder}/{name}/"].append(_link(f"{folder}/{filename}", attributes))

    def add_package(
        self, name, version, *, requires=(), uploaded="2020-01-01", python=None, yanked=False, files=None
    ):
        filename, content, _ = wheel(name, version, requires=requires, files=files)
        self.files[f"/files/{filename}"] = content
        attributes = f' data-upload-time="{uploaded}T12:00:00Z"' if uploaded else ""
        attributes += f' data-requires-python="{html.escape(python)}"' if python else ""
        attributes += " data-yanked" if yanked else ""
        self.links[f"/simple/{name}/"].append(_link(f"/files/{filename}", attributes))

    def add_source(self, name, version, files):
        path, buffer = f"/files/{name}-{version}.zip", io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for filename, text in files.items():
                archive.writestr(f"{name}-{version}/{filename}", text)
        self.files[path] = buffer.getvalue()
        self.links[f"/simple/{name}/"].append(_link(path, _OLD))

    def answer(self, path):
        self.requests.append(path)
        copied = _COPY_PAGE.fullmatch(path)
        page = f"/simple/{copied[1]}/" if copied and _COPIED.fullmatch(copied[1]) else path
        if links := self.links.get(path) or self.links.get(page) or self.dependencies.get(page, {}).values():
            return 200, "text/html", f"<html><body>{''.join(links)}</body></html>".encode()
        if path in self.files:
            return 200, "application/octet-stream", self.files[path]
        return 403 if path.startswith("/whl") else 404, "text/plain", b"AccessDenied"


def _link(path, attributes):
    return f'<a href="{quote(path)}"{attributes}>{path.rpartition("/")[2]}</a><br>'


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        index = self.server.index
        status, kind, body = index.answer(unquote(self.path))
        if index.authorization not in (None, self.headers.get("Authorization")):
            status, body = 401, b""
        part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if status == 200 else None
        self.send_response(206 if part else status)
        if part:
            first, last = int(part[1]), min(int(part[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
            index.bytes_in_ranges += len(body)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        return body

    def do_GET(self):
        with contextlib.suppress(ConnectionError):  # a probe hangs up without reading
            self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving_index():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.index = TorchIndex(f"http://127.0.0.1:{server.server_port}")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.index
        finally:
            server.shutdown()
            thread.join()
