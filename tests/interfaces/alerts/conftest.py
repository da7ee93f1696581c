import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from runfold.interfaces.alerts.notify import run_notify
from runfold.storage.redis import subscribers
from tests.interfaces.alerts.receivers import SECRET, Receiver
from tests.support import eventually


@pytest.fixture
def receiver():
    """Makes loopback receivers."""
    with ExitStack() as stack:
        yield lambda *answers, **options: stack.enter_context(Receiver(answers, **options))


@pytest.fixture
def notifying(store, tmp_path, monkeypatch):
    """Runs the notifier in this process. A receiver given by name becomes a webhook destination."""
    monkeypatch.setattr("runfold.services.upkeep._IDLE_REST_SECONDS", 0.03)
    monkeypatch.setattr("runfold.interfaces.alerts.incidents.lookout._IDLE_SECONDS", 0.05)
    monkeypatch.setattr("runfold.interfaces.alerts.sender._POLL_SECONDS", 0.1)
    monkeypatch.setattr("runfold.interfaces.alerts.courier._FIRST_PAUSE_SECONDS", 0.05)

    @contextmanager
    def run(rules, store=store, waits=True, **hooks):
        path, stop = tmp_path / "alerts.toml", threading.Event()
        tables = (f'[destination.{name}]\nwebhook = "{to.url}"\nsecret = "{SECRET}"' for name, to in hooks.items())
        path.write_text("\n".join(['wait = "0.1s"', rules, *tables]))
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run_notify, store.settings, path, stop)
            try:
                if waits:
                    eventually(lambda: running.done() or any(t.name[:7] == "notify:" for t in threading.enumerate()))
                    assert running.done() or subscribers.positions(store)
                yield
            finally:
                stop.set()
                running.result()

    return run
