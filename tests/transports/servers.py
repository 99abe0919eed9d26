"""Real SMTP and HTTP servers on loopback ports. Each runs in a thread, so a test may block on a process."""

import asyncio
import email
import email.policy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.ports import free_port

PASSWORD = "correct horse"


def _authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == PASSWORD.encode(), handled=False)


class MailServer:
    """`on_data` is the reply to a message, or "hang" or "drop". Every message that it reads is kept in `received`."""

    def __init__(self):
        self.port = free_port()
        self.received, self.envelopes = [], []
        self.on_recipient = self.on_data = "250 OK"
        self._controller = None

    def start(self, **options):
        self._controller = Controller(self, "127.0.0.1", self.port, authenticator=_authenticate, **options)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.on_recipient

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        self.received.append(email.message_from_string(envelope.content.decode(), policy=email.policy.default))
        if self.on_data == "drop":
            server.transport.abort()
        if self.on_data in ("hang", "drop"):
            await asyncio.Future()
        return self.on_data


class Receiver(ThreadingHTTPServer):
    """`replies` are used up in turn: a status, "hang" or "drop". After them comes 200. `headers` go with each."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/hook/the-secret-path"
        self.requests, self.replies, self.headers = [], [], {}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        reply = self.server.replies.pop(0) if self.server.replies else 200
        if reply == "hang":
            self.server.closing.wait()
        elif reply != "drop":
            self.send_response_only(reply)
            self.send_header("Location", "/elsewhere")
            for name, value in self.server.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
