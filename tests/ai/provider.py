"""A stand-in for OpenAI's two APIs, on a real loopback socket."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
CUT = object()
"""Among a reply's pieces: the connection breaks."""
STOP_SHORT = object()
"""Among a reply's pieces: the body ends properly, but the answer does not."""


class _Chat:
    """The events of /chat/completions."""

    def __init__(self, model, turn):
        self.turn, self.calls = turn, 0
        self.chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": model}

    def delta(self, delta, **choice):
        return {**self.chunk, "choices": [{"index": 0, "delta": delta, **choice}]}

    def start(self):
        return [self.delta({"role": "assistant"})]

    def text(self, text):
        return [self.delta({"content": text})]

    def call(self, index, function):
        self.calls += 1
        call = {"index": self.calls - 1, "id": f"c{self.turn}-{index}", "type": "function", "function": function}
        return [self.delta({"tool_calls": [call]})]

    def usage(self, usage):
        return [{**self.chunk, "choices": [], "usage": usage}] if usage else []

    def end(self, finish, usage):
        return [self.delta({}, finish_reason=finish or "stop"), *self.usage(usage)]


class _Responses:
    """The events of /responses."""

    def __init__(self, model):
        self.response = {"id": "r", "object": "response", "created_at": 1, "model": model, "output": []}

    def start(self):
        return [{"type": "response.created", "response": {**self.response, "status": "in_progress"}}]

    def text(self, text):
        place = {"item_id": "m", "output_index": 0, "content_index": 0}
        return [{"type": "response.output_text.delta", "delta": text, **place}]

    def call(self, index, function):
        item = {"type": "function_call", "id": f"f{index}", "call_id": f"c{index}", **function}
        return [{"type": "response.output_item.added", "output_index": index, "item": item}]

    def end(self, finish, _):
        usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
        if finish:
            ending = {"status": "incomplete", "incomplete_details": {"reason": finish}, "usage": usage}
            return [{"type": "response.incomplete", "response": {**self.response, **ending}}]
        return [{"type": "response.completed", "response": {**self.response, "status": "completed", "usage": usage}}]


def says(*pieces, finish=None, usage=USAGE):
    """Streams text, tool calls as (name, arguments), and usage as a dict. A `threading.Event` holds the stream."""

    def reply(http):
        model = http.asked["model"]
        api = _Responses(model) if http.path.endswith("/responses") else _Chat(model, _turn(http))
        http.send_response(200)
        http.send_header("Content-Type", "text/event-stream")
        http.send_header("Transfer-Encoding", "chunked")
        http.end_headers()

        def write(data):
            http.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        def send(events):
            for event in events:
                write(f"data: {json.dumps(event)}\n\n".encode())

        send(api.start())
        for index, piece in enumerate(pieces):
            if piece is CUT:
                return
            if piece is STOP_SHORT:
                break
            if isinstance(piece, threading.Event):
                assert piece.wait(30)
            elif isinstance(piece, str):
                send(api.text(piece))
            elif isinstance(piece, dict):
                send(api.usage(piece))
            else:
                send(api.call(index, {"name": piece[0], "arguments": json.dumps(piece[1])}))
        else:
            send(api.end(finish, usage))
            write(b"data: [DONE]\n\n")
        write(b"")

    return reply


def by_turn(*replies):
    """Chooses the reply by the number of answers in the request's history, so a request sent again gets the same."""
    return lambda http: replies[_turn(http)](http)


def _turn(http):
    return sum(message["role"] == "assistant" for message in http.asked["messages"])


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
        (self.server.replies.pop(0) if self.server.replies else self.server.otherwise)(self)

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

    def script(self, *replies, otherwise=None):
        self.otherwise = otherwise or fails(400, "No reply is scripted.")
        self.replies, self.requests = list(replies), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
