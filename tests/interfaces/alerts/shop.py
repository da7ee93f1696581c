"""A load, the tables below it, and their teams."""

from datetime import UTC, datetime, timedelta

from runfold.services.control import copy_now
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from tests.support import eventually
from tests.support.folding import incoming, named, run_event

EVERYTHING = '[rule.all]\nto = "hook"\n'
DAILY = '[[dataset]]\nmax_age = "1d"'
HOURLY = '[[dataset]]\nmax_age = "1h"'


def owned_by(*teams):
    return {"ownership": {"owners": [{"name": team} for team in teams]}}


def run(run_id, event_type, minutes_ago=0, job="load", owners=("ingest",), **datasets):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return run_event(run_id, event_type, at, job, job_facets=owned_by(*owners), **datasets)


def load(run_id, event_type, minutes_ago=0):
    return run(run_id, event_type, minutes_ago, outputs=["raw"], facets={"errorMessage": {"message": "disk full"}})


def build(table, minutes_ago=0):
    output = named(table, facets=owned_by("finance"))
    return run(f"{table}-{minutes_ago}", "COMPLETE", minutes_ago, table, ["finance"], inputs=["raw"], outputs=[output])


def warehouse(tables):
    """All was written two hours ago."""
    return [load("first", "COMPLETE", 121), *(build(f"t{number:02}", 120) for number in range(tables))]


class Shop:
    def __init__(self, store):
        self.store, self.queries, self._marks = store, Queries(store), 0

    def publish(self, *events):
        with open_intake(self.store.settings, self.store) as intake:
            assert not any(intake.submit(incoming(events)))

    def apply(self, policies):
        self.store.save_policies(policies)
        copy_now(self.store)

    def wipe(self):
        script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end"
        self.store.client.eval(script, 0, self.store.key("*"))

    def open_kinds(self):
        return sorted(one.kind for one in self.queries.incidents(announced=True).items)

    def heard(self, *hooks):
        """The titles that each got before a failure of everyone's, which shows that nothing else is on its way."""
        self._mark(hooks)
        # What was due with the first may be sent just after it, but not after a second.
        second = self._mark(hooks)
        for hook in hooks:
            for request in [one for one in hook.requests if f": {second} (".encode() in one.body]:
                hook.requests.remove(request)
        titles = [[title for title in hook.titles() if ": mark" not in title] for hook in hooks]
        return titles if len(hooks) > 1 else titles[0]

    def _mark(self, hooks):
        self._marks += 1
        mark = f"mark{self._marks}"
        self.publish(run(mark, "FAIL", job=mark, owners=["ingest", "finance"]))
        eventually(lambda: all(mark.encode() in b"".join(one.body for one in hook.requests) for hook in hooks))
        return mark
