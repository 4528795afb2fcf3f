"""A stand-in for a chat completions server on loopback, whose replies a test scripts."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


def says(text, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice]}


def fails(status, message="trouble"):
    return status, {"error": {"message": message}}


class Asked:
    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        photo, text = body["messages"][0]["content"]
        self.text = text["text"]
        self.jpeg = base64.b64decode(photo["image_url"]["url"].partition(",")[2])
        self.image = Image.open(io.BytesIO(self.jpeg))


class ChatServer(ThreadingHTTPServer):
    """`replies` are given in turn, and the last is given from then on. One may be a function of what was asked."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["-m", "big", "--endpoint", self.url]
        self.replies = [says("A dog stands on grass.")]
        self.asked = []
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = Asked(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
        with self.server.lock:
            self.server.asked.append(asked)
            replies = self.server.replies
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body = reply(asked) if callable(reply) else reply
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
