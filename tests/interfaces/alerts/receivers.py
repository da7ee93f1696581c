"""Destinations on loopback, and events to alert on."""

import email
import email.policy
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from tests.support.folding import deliver

SECRET = "whsec_" + "c2VjcmV0" * 5
FAILURES = 'type = "run.outcome"\nstate = "failed"'


def event(run_id, event_type="FAIL", name="load", job_facets=None, **facets):
    job = {"namespace": "etl", "name": name, "facets": job_facets}
    run = {"runId": run_id, "facets": facets}
    return {"eventType": event_type, "eventTime": "2025-01-01T06:00:00Z", "run": run, "job": job}


def publish(store, *events):
    assert not deliver(store, *events)
    settle(store, wall_clock.now())


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int


class _Serving:
    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Receiver(_Serving, ThreadingHTTPServer):
    """Gives `answers` in turn, then `status`. While `open` is clear, it keeps callers waiting."""

    def __init__(self, answers=(), status=204, location=None, retry_after=None):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.answers, self.status, self.location = list(answers), status, location
        self.retry_after = retry_after
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook/s3cr3t-path"
        self.requests = []
        self.open = threading.Event()
        self.open.set()

    def alerts(self):
        """The payloads that it took. A wrong signature raises."""
        return [Webhook(SECRET).verify(one.body, one.headers) for one in list(self.requests) if one.status < 300]

    def titles(self):
        return [alert["data"]["title"] for alert in self.alerts()]

    def run_ids(self):
        return [alert["data"]["run"] and alert["data"]["run"]["id"] for alert in self.alerts()]


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status = server.answers.pop(0) if server.answers else server.status
        status = status(body) if callable(status) else status
        server.requests.append(Request(self.path, dict(self.headers), body, status))
        server.open.wait(60)
        self.send_response(status)
        if server.location:
            self.send_header("location", server.location)
        if server.retry_after:
            self.send_header("retry-after", server.retry_after)
        self.end_headers()
        if status == 200:
            self.wfile.write(b"ok")

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Mailbox(_Serving, socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.messages = []


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")
