"""Real servers and real processes for tests, benchmarks and fault runs."""

from tests.support.ports import free_port
from tests.support.processes import Process, Runfold, environment
from tests.support.waiting import eventually

__all__ = ["Process", "Runfold", "environment", "eventually", "free_port"]
