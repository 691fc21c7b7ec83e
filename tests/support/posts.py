"""A real SMTP server and a stand-in push service, either of which can refuse, fail or hang."""

import asyncio
import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from byre.system.processes import free_port


class Receiver:
    """`mood` is "", "down", "refusing", "failing" or "hanging". `taken` has (recipient, subject, body)."""

    def __init__(self):
        self.port, self.taken, self.mood, self.tries = free_port(), [], "", 0
        self.over = threading.Event()

    def become(self, mood):
        if (mood == "down") != (self.mood == "down"):
            self.stop() if mood == "down" else self.start()
        self.mood = mood

    def to(self, name):
        return [(subject, body) for recipient, subject, body in self.taken if recipient == name]


class Mail(Receiver):
    def url(self, *names):
        to = ",".join(f"{name}@example.org" for name in names)
        return f"mailto://127.0.0.1:{self.port}?from=byre@example.org&to={to}"

    def start(self):
        self.raw, self._server = [], Controller(self, "127.0.0.1", self.port, ready_timeout=60)
        self._server.start()

    def stop(self):
        self._server.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.tries += 1
        if self.mood == "refusing" or address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.mood == "hanging":
            await asyncio.sleep(600)
        if self.mood == "failing":
            return "451 Try again later"
        self.raw.append(message := email.message_from_bytes(envelope.content, policy=email.policy.default))
        body = message.get_content().replace("\r\n", "\n")
        self.taken += [(each.partition("@")[0], message["Subject"], body) for each in envelope.rcpt_tos]
        return "250 OK"


class Push(Receiver):
    """It speaks as an ntfy server does."""

    def url(self, topic):
        return f"ntfy://byre:hunter2@127.0.0.1:{self.port}/{topic}?mode=private"

    def start(self):
        push = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                push.tries += 1
                if push.mood == "hanging":
                    return push.over.wait(600)
                status = {"refusing": 403, "failing": 500, "moved": 302}.get(push.mood, 200)
                if status == 200:
                    push.taken.append((sent["topic"], sent["title"], sent["message"]))
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                return self.end_headers()

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def receiving(kind):
    receiver = kind()
    receiver.start()
    try:
        yield receiver
    finally:
        receiver.over.set()
        receiver.become("down")
