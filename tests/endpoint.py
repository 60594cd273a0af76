"""An OpenAI-compatible endpoint that misbehaves to order, as no real model will."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Asked(NamedTuple):
    key: str | None
    body: dict
    time: float

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def data(self):
        return json.loads(self.last) if self.last.startswith("{") else {}

    @property
    def comment(self):
        return self.data.get("comment")

    def answer(self, **fields):
        return json.dumps({"id": self.data.get("id"), **fields})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(asked := Asked(self.headers["authorization"], body, time.monotonic()))
        reply = self.server.script(asked)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("retry-after", self.server.retry_after)
        self.end_headers()
        choice = reply if isinstance(reply, dict) else {"message": {"content": reply}}
        answer = {"error": [asked.key, asked.last]} if isinstance(reply, int) else {"choices": [choice]}
        self.wfile.write(json.dumps(answer, ensure_ascii=False).encode())

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """`script` gives each request a status, a message's content, or a whole choice."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.asked, self.retry_after = script, [], "0"
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def comments(self):
        """Those asked about since the last call."""
        asked, self.asked = self.asked, []
        return [each.comment for each in asked]
