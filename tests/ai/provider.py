"""A stand-in for OpenAI's two APIs and Anthropic's, on a real loopback socket."""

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

    def __init__(self, model, turn):
        self.turn = turn
        self.response = {"id": f"r{turn}", "object": "response", "created_at": 1, "model": model, "output": []}
        self.words, self.calls = "", []

    def start(self):
        return [{"type": "response.created", "response": {**self.response, "status": "in_progress"}}]

    def text(self, text):
        self.words += text
        place = {"item_id": "m", "output_index": 0, "content_index": 0}
        return [{"type": "response.output_text.delta", "delta": text, **place}]

    def call(self, index, function):
        self.calls.append(
            item := {"type": "function_call", "id": f"f{index}", "call_id": f"c{self.turn}-{index}", **function}
        )
        return [{"type": "response.output_item.added", "output_index": index, "item": item}]

    def end(self, finish, _):
        usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
        content = [{"type": "output_text", "text": self.words, "annotations": []}]
        message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        whole = {**self.response, "output": [message] * bool(self.words) + self.calls, "usage": usage}
        if finish:
            ending = {"status": "incomplete", "incomplete_details": {"reason": finish}}
            return [{"type": "response.incomplete", "response": whole | ending}]
        return [{"type": "response.completed", "response": whole | {"status": "completed"}}]


class _Messages:
    """The events of Anthropic's /messages."""

    def __init__(self, model, turn):
        self.model, self.turn, self.blocks = model, turn, 0

    def start(self):
        usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "usage": usage,
        }
        return [{"type": "message_start", "message": message}]

    def block(self, start, deltas):
        index, self.blocks = self.blocks, self.blocks + 1
        return [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    def text(self, text):
        return self.block({"type": "text", "text": ""}, [{"type": "text_delta", "text": letter} for letter in text])

    def call(self, index, function):
        start = {"type": "tool_use", "id": f"c{self.turn}-{index}", "name": function["name"], "input": {}}
        return self.block(start, [{"type": "input_json_delta", "partial_json": function["arguments"]}])

    def end(self, finish, _):
        ending = {"delta": {"stop_reason": finish or "end_turn"}, "usage": {"output_tokens": 20}}
        return [{"type": "message_delta", **ending}, {"type": "message_stop"}]


_APIS = {"completions": _Chat, "responses": _Responses, "messages": _Messages}


def _say_at_once(http, pieces, finish, usage):
    """A chat completion that is not streamed."""
    functions = [{"name": piece[0], "arguments": json.dumps(piece[1])} for piece in pieces if isinstance(piece, tuple)]
    calls = [{"id": f"c{_turn(http)}-{n}", "type": "function", "function": each} for n, each in enumerate(functions)]
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": finish or "stop"}
    about = {"id": "c", "object": "chat.completion", "created": 1, "model": http.asked["model"]}
    _send_json(http, 200, {**about, "choices": [choice], "usage": usage})


def says(*pieces, finish=None, usage=USAGE):
    """Streams text, tool calls as (name, arguments), and usage as a dict. A `threading.Event` holds the stream."""

    def reply(http):
        api = _APIS[http.path.rpartition("/")[2]](http.asked["model"], _turn(http))
        if isinstance(api, _Chat) and not http.asked.get("stream"):
            return _say_at_once(http, pieces, finish, usage)
        http.send_response(200)
        http.send_header("Content-Type", "text/event-stream")
        http.send_header("Transfer-Encoding", "chunked")
        http.end_headers()

        def write(data):
            http.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        def send(events):
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                write(f"{name}data: {json.dumps(event)}\n\n".encode())

        send(api.start())
        for index, piece in enumerate(pieces):
            if piece is CUT:
                return None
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
        return write(b"")

    return reply


def by_turn(*replies):
    """Chooses the reply by the number of answers in the request's history, so a request sent again gets the same."""
    return lambda http: replies[_turn(http)](http)


def _turn(http):
    items = http.asked.get("messages") or http.asked["input"]
    return sum(item.get("role") == "assistant" or item.get("type") == "function_call" for item in items)


def fails(status, message, **headers):
    return lambda http: _send_json(http, status, {"error": {"message": message}}, **headers)


def _send_json(http, status, value, **headers):
    body = json.dumps(value).encode()
    http.send_response(status)
    for name, given in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
        http.send_header(name.replace("_", "-"), str(given))
    http.end_headers()
    http.wfile.write(body)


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
