"""Hive names the user in its session facet."""

from runfold.events.meaning import Meaning, Report
from runfold.events.producers.dialect import Dialect
from runfold.events.wire import Event, Wire

_SESSION_REPORT = 20


class Session(Wire):
    username: str | None = None


def _interpret(event: Event, meaning: Meaning) -> None:
    session: Session | None = getattr(event.run and event.run.facets, "hive_session", None)
    if session is not None:
        meaning.reports[_SESSION_REPORT] = (meaning.at, Report(run_as=session.username))


DIALECT = Dialect(_interpret, run_facets={"hive_session": Session}, private_facets=("hive_properties",))
