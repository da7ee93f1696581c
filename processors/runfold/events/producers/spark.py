"""Spark names the user in a facet of its own."""

from runfold.events.producers.dialect import Dialect, Meaning
from runfold.events.wire import Event, Wire
from runfold.rules.runs import Report

_APPLICATION_REPORT = 10


class ApplicationDetails(Wire):
    userName: str | None = None


def _interpret(event: Event, meaning: Meaning) -> None:
    details: ApplicationDetails | None = getattr(event.run and event.run.facets, "spark_applicationDetails", None)
    if details is not None:
        meaning.reports[_APPLICATION_REPORT] = (meaning.at, Report(run_as=details.userName))


DIALECT = Dialect(_interpret, run_facets={"spark_applicationDetails": ApplicationDetails})
