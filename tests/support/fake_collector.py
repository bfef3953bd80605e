"""Keeps the contract of `POST /v1/events`, and fails on demand."""

import gzip
import json
import threading

from tests.support.loopback import LoopbackServer


class FakeCollector(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.lines = []
        self.posts = []  # the headers of each
        self.fault = None  # (status, body), "hang", or "lose reply"
        self.max_bytes = 2**27
        self._closing = threading.Event()

    def __exit__(self, *_):
        self._closing.set()
        super().__exit__()

    def events(self):
        """Each call once, as the ledger would keep them."""
        events = [json.loads(line) for line in list(self.lines)]
        return list({(event["id"], event.get("time")): event for event in events}.values())

    def answer(self, request):
        body, fault = request.body(), self.fault
        if request.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.posts.append(request.headers)
        if fault == "hang":
            self._closing.wait()
        elif type(fault) is tuple:
            return request.reply(*fault)
        elif len(body) > self.max_bytes:
            return request.reply(413, b"{}")
        else:
            lines = body.splitlines()
            good = [line for line in lines if line.startswith(b"{") and b'"route":"refused"' not in line]
            self.lines += good
            rejected = [{"place": "line 1", "size": 1, "reason": "not wanted"}] * (len(lines) - len(good))
            if fault != "lose reply":
                receipt = json.dumps({"accepted": len(good), "rejected": rejected}).encode()
                return request.reply(200 if good else 400, receipt)
        request.close_connection = True
