"""Running the server."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Literal

import uvicorn
from starlette.types import ASGIApp

from runfold.errors import InvalidInput, Unavailable
from runfold.interfaces.http.accepting import RETRY_AFTER_SECONDS
from runfold.interfaces.http.app import create_app
from runfold.interfaces.http.backend import Backend
from runfold.interfaces.http.identity import Identities, open_provider, tokens_for_serving
from runfold.interfaces.http.problems import problem
from runfold.interfaces.http.protocol import HttpProtocol
from runfold.loopback import is_loopback
from runfold.pipeline.background import RETRY_SECONDS, Outage
from runfold.services.intake import Intake
from runfold.services.tokens import Keyring
from runfold.settings import Settings
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

_FINISHING_SECONDS = 3
"""For requests under way. Then their connections are dropped, which ends them without a fuss."""
_CANCELLING_SECONDS = 8
"""For those that go on even then, such as one that waits for a frozen Redis."""
_LOOK_EVERY_SECONDS = 0.1


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.create_task(self._drop_the_stalled())
        await super().shutdown(sockets)
        dropping.cancel()

    async def _drop_the_stalled(self) -> None:
        """Cut off clients that have stopped reading, as their full buffers show, and all others when time is up."""
        connections, give_up_at = self.server_state.connections, time.monotonic() + _FINISHING_SECONDS
        while time.monotonic() < give_up_at:
            for connection in list(connections):
                if connection.transport.get_write_buffer_size():
                    connection.transport.abort()
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
        if connections:
            log.warning("Requests cut short to stop: %d", len(connections))
        for connection in list(connections):
            connection.transport.abort()


def serve(settings: Settings, host: str, port: int) -> None:
    """Run the server until SIGTERM or SIGINT."""
    previous = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with suppress(KeyboardInterrupt):
            _wait_for_redis(settings, host, port)
            with _running(settings, host, port) as (url, ended):
                log.info("Serving on %s", url)
                while not wait([ended], timeout=0.2).done:  # A signal that another thread took cannot end a plain wait.
                    pass
                ended.result()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def serving(settings: Settings, host: str = "127.0.0.1", port: int = 0, intake: Intake | None = None) -> Iterator[str]:
    """Run the server in a thread, and yield its address. Port 0 picks a free one."""
    with _running(settings, host, port, intake) as (url, _):
        yield url


@contextmanager
def _running(
    settings: Settings, host: str, port: int, intake: Intake | None = None
) -> Iterator[tuple[str, Future[None]]]:
    tokens, provider = tokens_for_serving(settings, host), open_provider(settings)
    with (
        _listen(host, port) as listener,
        Backend.open(settings, intake) as backend,
        Keyring(backend.store) as keyring,
    ):
        app = create_app(backend, Identities(keyring, tokens, provider, is_exposed=not is_loopback(host)))
        with _answering(app, listener, lifespan="on") as ended, closing(backend.feed):
            yield _url(host, listener.getsockname()[1]), ended


def _wait_for_redis(settings: Settings, host: str, port: int) -> None:
    """Wait until Redis answers, and meanwhile give every request a 503.

    A server that exited would stay down for its supervisor's backoff, and producers give their events up long before
    that ends. Even `/healthz` fails, so that a proxy sends events to a server that started earlier and can take them.
    """
    outage = Outage("Starting the server")
    detail, retry = "The server waits for Redis: its log has the cause", {"Retry-After": str(RETRY_AFTER_SECONDS)}
    with ExitStack() as stack:
        while settings.redis_url:
            try:
                with Store.open(settings, upgrade=lambda _: None):  # The backend upgrades the store, if it must.
                    return
            except Unavailable as error:
                if outage.cause is None:
                    listener = stack.enter_context(_listen(host, port))
                    stack.enter_context(_answering(problem(503, detail, headers=retry), listener, lifespan="off"))
                outage.report(error)
            time.sleep(RETRY_SECONDS)


@contextmanager
def _answering(app: ASGIApp, listener: socket.socket, lifespan: Literal["on", "off"]) -> Iterator[Future[None]]:
    """Run an application in a thread, and yield the future that shows when it has ended."""
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        loop="uvloop",
        ws="none",
        lifespan=lifespan,
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than clients and proxies keep theirs, so that none reuses a closing one.
        timeout_graceful_shutdown=_CANCELLING_SECONDS,
    )
    server = _Server(config)
    with ThreadPoolExecutor(1, "http") as thread:
        try:
            yield thread.submit(server.run, [listener])
        finally:
            server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise InvalidInput(f"Cannot listen on {_url(host, port)}: {cause}; change --host or --port") from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
