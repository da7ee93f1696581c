import random
import socket

# Below the ports that Linux and macOS give to outgoing connections, one of which could take a restarting server's.
_PORTS = range(12_000, 32_000)
_handed_out = set()


def free_port():
    """A loopback port that nothing listens on, and that this process has not been given before."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
