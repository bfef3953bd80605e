"""An HTTP server on loopback, in a thread of the test."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body, headers=None):
        self.start(
            status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}
        )
        self.wfile.write(body)

    def do_POST(self):
        self.server.answer(self)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        raise NotImplementedError

    def handle_error(self, *details):
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up on purpose
            super().handle_error(*details)
