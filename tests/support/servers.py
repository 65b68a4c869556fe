"""Mail and web servers on loopback that keep what they are sent."""

import asyncio
import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller


@contextmanager
def mail_server(port, before_accepting=lambda recipient: None, before_answering=lambda: 0):
    """The first function may return a refusal of a recipient, and the second the seconds to wait with a kept mail."""
    mails = []

    class Keeper:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if refusal := before_accepting(address):
                return refusal
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            mails[-1].recipients = envelope.rcpt_tos
            await asyncio.sleep(before_answering())
            return "250 OK"

    server = Controller(Keeper(), hostname="127.0.0.1", port=port)
    server.start()
    try:
        yield mails
    finally:
        server.stop()


@contextmanager
def web_server():
    """It answers with `status`, and keeps the JSON `bodies` that it accepted."""

    class Keeper(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.bodies.append(body)
            self.send_response(server.status)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(b"ok")

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>Log in</html>")

    with HTTPServer(("127.0.0.1", 0), Keeper) as server:
        server.status, server.bodies = 200, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
