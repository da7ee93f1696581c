"""An event's SQL, as it is kept."""

from functools import partial

from runfold.events.literals import masked_sql, quotes_names
from runfold.events.repeated import Memo
from runfold.stages.contents import Content, content_of
from runfold.stages.feature import Arrival


def _content(double_quotes_are_names: bool, sql: bytes) -> Content:
    return content_of(masked_sql(sql.decode(), double_quotes_are_names).encode())


_KNOWN = {flag: Memo(partial(_content, flag)) for flag in (False, True)}


def read_sql(arrival: Arrival) -> None:
    event, at = arrival.event, arrival.meaning.at
    if event.job is None or event.job.facets is None or (facet := event.job.facets.sql) is None:
        return
    if facet.deleted or not facet.query:
        arrival.sql = at, None
        return
    hints = [one.namespace for one in (*(event.inputs or ()), *(event.outputs or ()))]
    # Spark reads PostgreSQL's tables, but by its own rules.
    hints = [facet.dialect] if isinstance(facet.dialect, str) else [] if arrival.meaning.manner.is_query else hints
    content = _KNOWN[bool(hints) and all(map(quotes_names, hints))](facet.query.encode())
    arrival.sql = at, content.keep(arrival.facts, at)
