"""A timeout for PostgreSQL on the client's side, since a frozen server's kernel still answers keepalives."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg


class PatientConnection(psycopg.Connection[Any]):
    """A connection that gives up on an exchange after `patience` seconds. Close it after an error."""

    patience: float | None = None
    """The seconds that one exchange with the server may take."""

    @contextmanager
    def waiting_longer(self, seconds: float) -> Iterator[None]:
        usual = self.patience
        self.patience = usual and usual + seconds
        yield
        self.patience = usual

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        started_at, timeout = time.monotonic(), timeout or self.patience
        try:
            return super().wait(gen, interval, timeout)
        except psycopg.OperationalError:
            if timeout is None or time.monotonic() - started_at < timeout:
                raise
            raise psycopg.OperationalError(f"it did not answer within {timeout:g} seconds") from None
