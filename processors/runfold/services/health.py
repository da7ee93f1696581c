"""A worker's own port: /healthz, /readyz and /metrics."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from runfold.errors import InvalidInput
from runfold.loopback import is_loopback, names_loopback
from runfold.services import metrics
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from runfold.tokens import bears

log = logging.getLogger(__name__)


def check_exposure(settings: Settings, host: str) -> None:
    if settings.read_token is None and not is_loopback(host):
        raise InvalidInput(f"Listening on {host!r} would show the metrics to the network: set RUNFOLD_READ_TOKEN")


@contextmanager
def health_port(
    store: Store, listen: tuple[str, int], is_alive: Callable[[], bool], is_ready: Callable[[], bool]
) -> Iterator[None]:
    check_exposure(store.settings, listen[0])
    token = store.settings.read_token
    checks = {"/healthz": is_alive, "/readyz": is_ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path in checks:
                self._reply(HTTPStatus.OK if checks[path]() else HTTPStatus.SERVICE_UNAVAILABLE)
            elif path != "/metrics":
                self._reply(HTTPStatus.NOT_FOUND)
            elif self._may_read():
                self._reply(HTTPStatus.OK, metrics.render(store))
            else:
                self._reply(HTTPStatus.UNAUTHORIZED)

        def _may_read(self) -> bool:
            if token is None:
                return names_loopback(self.headers.get("Host", "localhost"))
            return bears(self.headers.get("Authorization", ""), token)

        def _reply(self, status: HTTPStatus, body: bytes | None = None) -> None:
            body = body or f"{status.phrase}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", metrics.CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            if status == HTTPStatus.UNAUTHORIZED:
                self.send_header("WWW-Authenticate", "Bearer")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Log nothing, since probes would drown the log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in listen[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: Any) -> None:
            log.warning("A request to the health port failed", exc_info=True)

    try:
        server = Server(listen, Handler)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {listen[0]}:{listen[1]} (--host, --port): {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
