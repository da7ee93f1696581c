"""A loopback proxy in front of Redis that can lose a reply."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.support import free_port


class Proxy(ThreadingTCPServer):
    """While `doomed` is set, the next request that holds those bytes runs, and its sender is cut off unanswered."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, redis_port):
        super().__init__(("127.0.0.1", free_port()), _Connection)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.redis_port, self.doomed, self.is_open = redis_port, None, True
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @contextmanager
    def closed(self):
        """New connections are hung up on meanwhile."""
        self.is_open = False
        try:
            yield
        finally:
            self.is_open = True

    def verify_request(self, *_):
        return self.is_open

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    loses_reply = False

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            for end in (redis, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self.carry, args=(redis, self.request, self.passes_reply), daemon=True)
            replies.start()
            self.carry(self.request, redis, self.passes_request)
            replies.join()

    def carry(self, source, target, passes):
        with suppress(OSError):
            while (chunk := source.recv(1 << 18)) and passes(chunk):
                target.sendall(chunk)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def passes_request(self, chunk):
        doomed = self.server.doomed
        self.loses_reply |= doomed is not None and doomed in chunk[:200]
        return True

    def passes_reply(self, chunk):
        # After an error, such as NOSCRIPT, the script has not run.
        lost, self.loses_reply = self.loses_reply and not chunk.startswith(b"-"), False
        if lost:
            self.server.doomed = None
        return not lost
