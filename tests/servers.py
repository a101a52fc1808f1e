"""A web server on the loopback address that counts what it sends and fails when told to."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

HUB_REPOSITORY = "datasets/lab/truth"


class Server(ThreadingHTTPServer):
    """``fault`` is called with each request's path, and gives None, a status, "drop" or "cut"."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.fault, self.ranges, self.token = lambda path: None, True, None
        self.sent, self.fault_headers = [], {}

    @property
    def bytes_sent(self):
        return sum(size for _, size in self.sent)


class Handler(BaseHTTPRequestHandler):
    """Serves files, also under the addresses at which the Hugging Face Hub serves a repository."""

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        fault = server.fault(path)
        if fault == "drop":
            return
        if server.token and self.headers["Authorization"] != f"Bearer {server.token}":
            fault = 401
        if isinstance(fault, int):
            return self.answer(fault, b"<html>Sorry</html>", server.fault_headers)
        if path.startswith(f"/api/{HUB_REPOSITORY}"):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            is_listing = "/paths-info/" in path or "/tree/" in path
            body = [] if is_listing else {"id": "lab/truth", "sha": "0" * 40}
            return self.answer(200, json.dumps(body).encode())
        file = server.folder / path.removeprefix(f"/{HUB_REPOSITORY}/resolve/main").lstrip("/")
        if not file.is_file():
            return self.answer(404, b"")
        content = file.read_bytes()
        if server.ranges and (
            span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ):
            start, part = int(span[1]), content[int(span[1]) : int(span[2]) + 1]
            where = {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}
            return self.answer(206, part, where, cut=fault == "cut")
        self.answer(200, content, cut=fault == "cut")

    do_HEAD = do_POST = do_GET

    def answer(self, status, content, headers=(), cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(name, value)
        body = b"" if self.command == "HEAD" else content[: len(content) // 2 if cut else None]
        self.server.sent.append((self.path, sum(map(len, self._headers_buffer)) + len(body)))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with Server(folder) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
