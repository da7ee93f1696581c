from datetime import UTC, datetime, timedelta

from runfold.pipeline import wall_clock
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.retry import retry_rejects
from runfold.times import DAY
from tests.support.folding import deliver, run_event


def test_a_reject_that_has_become_valid_is_folded_and_forgotten(store, settings, monkeypatch):
    early = run_event("r", "START", datetime.now(UTC) + timedelta(hours=30))
    assert len(deliver(store, early, b"{", b"x" * 100_000)) == 3
    tomorrow = wall_clock.now() + DAY
    monkeypatch.setattr(wall_clock, "now", lambda: tomorrow)
    with open_intake(settings, store) as intake:
        assert retry_rejects(store, intake) == (1, 1, 1)
    assert Queries(store).run("r").state == "RUNNING"
    assert [reject.origin for reject in Queries(store).rejects().items] == ["test:3", "test:2"]
