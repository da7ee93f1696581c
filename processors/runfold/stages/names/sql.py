"""An event's SQL, as it is kept."""

from functools import partial

from runfold.events.literals import masked_sql, quotes_names
from runfold.events.memo import remembered
from runfold.stages.contents import Content, content_of
from runfold.stages.names.arrival import Arrival


def _content(double_quotes_are_names: bool, sql: str) -> Content:
    return content_of(masked_sql(sql, double_quotes_are_names).encode())


_KNOWN = {flag: remembered(partial(_content, flag)) for flag in (False, True)}


def read_sql(arrival: Arrival) -> None:
    event, at = arrival.event, arrival.meaning.at
    if event.job is None or event.job.facets is None or (facet := event.job.facets.sql) is None:
        return
    if facet.deleted or not facet.query:
        arrival.sql = at, None
        return
    if isinstance(facet.dialect, str):
        hints = {facet.dialect}
    elif arrival.meaning.manner.is_query:
        hints = set()  # A query engine reads a database's tables, but by its own rules.
    else:
        hints = {one.namespace for one in (*(event.inputs or ()), *(event.outputs or ()))}
    content = _KNOWN[bool(hints) and all(map(quotes_names, hints))](facet.query)
    arrival.sql = at, content.keep(arrival.facts, at)
