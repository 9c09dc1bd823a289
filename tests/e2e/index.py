"""A package index on loopback, with wheels that are made on the spot."""

import base64
import contextlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Index(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.wheels = {}
        self.metadata = {}
        self.downloads = []
        self.login = None
        self.silent = False
        self.answer = None  # a status and a body, for every request
        self.closing = threading.Event()

    def publish(self, name, *versions, requires=(), size=0):
        for version in versions:
            folder = f"{name}-{version}.dist-info"
            needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
            files = {
                f"{name}.py": f"version = {version!r}\n" + "#" * size,
                f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
                f"{folder}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            }
            rows = [f"{path},,{len(text)}\n" for path, text in files.items()]
            files[f"{folder}/RECORD"] = "".join(rows) + f"{folder}/RECORD,,\n"
            wheel = io.BytesIO()
            with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
                for path, text in files.items():
                    archive.writestr(path, text)
            self.wheels[f"{name}-{version}-py3-none-any.whl"] = wheel.getvalue()
            self.metadata[f"{name}-{version}-py3-none-any.whl.metadata"] = files[f"{folder}/METADATA"]

    def handle_error(self, request, client_address):
        """Installers hang up once they have read enough."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.rstrip("/").rpartition("/")[2]
        links = [
            f'<a href="/files/{file}" data-core-metadata="true">{file}</a>'
            for file in index.wheels
            if file.startswith(f"{name}-")
        ]
        if index.silent:
            index.closing.wait(120)
        elif index.answer:
            self._answer(*index.answer)
        elif index.login and self.headers["Authorization"] != f"Basic {_encoded(index.login)}":
            self._answer(401, b"")
        elif name in index.metadata:
            self._answer(200, index.metadata[name].encode(), "text/plain")
        elif name in index.wheels:
            index.downloads += [name] * (self.command == "GET")
            self._answer(200, index.wheels[name], "application/zip")
        else:
            self._answer(200 if links else 404, "\n".join(links).encode())

    do_HEAD = do_GET

    def _answer(self, status, body, kind="text/html"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if kind != "text/html":
            self.send_header("Cache-Control", "max-age=365000000, immutable")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _encoded(login):
    return base64.b64encode(login.encode()).decode()


@contextlib.contextmanager
def serving_index():
    with Index() as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        try:
            yield index
        finally:
            index.closing.set()
            index.shutdown()
