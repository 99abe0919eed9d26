"""A stand-in for OpenAI's chat completions, on a real loopback socket."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
CUT = object()
"""Among a reply's pieces: the connection breaks."""
STOP_SHORT = object()
"""Among a reply's pieces: the body ends properly, but the answer does not."""


def says(*pieces):
    """Streams text, and tool calls as (name, arguments). A `threading.Event` holds the stream until it is set."""

    def reply(http):
        http.send_response(200)
        http.send_header("Content-Type", "text/event-stream")
        http.send_header("Transfer-Encoding", "chunked")
        http.end_headers()

        def write(data):
            http.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        def event(choices, **more):
            chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": http.asked["model"]}
            write(f"data: {json.dumps({**chunk, 'choices': choices, **more})}\n\n".encode())

        for index, piece in enumerate(pieces):
            if piece is CUT:
                return
            if piece is STOP_SHORT:
                write(b"")
                return
            if isinstance(piece, threading.Event):
                assert piece.wait(30)
            elif isinstance(piece, str):
                event([{"index": 0, "delta": {"role": "assistant", "content": piece}}])
            else:
                function = {"name": piece[0], "arguments": json.dumps(piece[1])}
                call = {"index": index, "id": f"call-{index}", "type": "function", "function": function}
                event([{"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}}])
        event([{"index": 0, "delta": {}, "finish_reason": "tool_calls" if isinstance(piece, tuple) else "stop"}])
        event([], usage=USAGE)
        write(b"data: [DONE]\n\n")
        write(b"")

    return reply


def fails(status, message, **headers):
    def reply(http):
        body = json.dumps({"error": {"message": message}}).encode()
        http.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            http.send_header(name.replace("_", "-"), str(value))
        http.end_headers()
        http.wfile.write(body)

    return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self.asked)
        self.close_connection = True
        (self.server.replies.pop(0) if self.server.replies else fails(400, "No reply is scripted."))(self)

    def end_headers(self):
        self.send_header("Connection", "close")
        super().end_headers()

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """Gives the scripted replies in order, and keeps the body of each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "for-the-stand-in"}
        self.script()

    def script(self, *replies):
        self.replies, self.requests = list(replies), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
