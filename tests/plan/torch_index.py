"""A package index on loopback in the layout of PyTorch's, with tiny wheels that really install.

As on the real one, what is missing answers 403, old nightlies are served but not listed, wheels have
a `.metadata` file beside them, and a torchvision nightly may pin the torch of the day before.
An ordinary index, with upload times, is under /simple.
"""

import contextlib
import html
import io
import threading
import zipfile
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from runner.axes.syntax import wheel_cuda
from runner.model import Site

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")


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
        self.requests = []
        self.authorization = None  # when set, the header that every request must carry

    def add_torch(self, version, *, pythons=PYTHONS, requires=(), **options):
        """`version` has its suffix, such as 2.0.1+cu118, which also picks the folder."""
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
    ):
        channel = "/whl/nightly" if ".dev" in version else "/whl"
        folder = folder or f"{channel}/{version.partition('+')[2]}"
        for python in pythons:
            interpreter = "cp" + python.replace(".", "")
            tag = f"{interpreter}-{interpreter}-linux_x86_64"
            filename, content, described = wheel(name, version, tag, requires, files)
            self.files[f"{folder}/{filename}"] = content
            if metadata:
                self.files[f"{folder}/{filename}.metadata"] = described
            if listed:
                attributes = ' data-core-metadata="true"' if metadata else ""
                self._link(f"{folder}/{name}/", f"{folder}/{filename}", attributes)

    def add_package(self, name, version, *, requires=(), uploaded="2020-01-01", python=None, yanked=False):
        filename, content, _ = wheel(name, version, requires=requires)
        self.files[f"/files/{filename}"] = content
        attributes = f' data-upload-time="{uploaded}T12:00:00Z"' if uploaded else ""
        attributes += f' data-requires-python="{html.escape(python)}"' if python else ""
        self._link(f"/simple/{name}/", f"/files/{filename}", attributes + (" data-yanked" if yanked else ""))

    def answer(self, path):
        self.requests.append(path)
        if path in self.links:
            return 200, "text/html", f"<html><body>{''.join(self.links[path])}</body></html>".encode()
        if path in self.files:
            return 200, "application/octet-stream", self.files[path]
        return 403 if path.startswith("/whl") else 404, "text/plain", b"AccessDenied"

    def _link(self, page, path, attributes):
        self.links[page].append(f'<a href="{quote(path)}"{attributes}>{path.rpartition("/")[2]}</a><br>')


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        index = self.server.index
        status, kind, body = index.answer(unquote(self.path))
        if index.authorization not in (None, self.headers.get("Authorization")):
            status, body = 401, b""
        self.send_response(status)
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
