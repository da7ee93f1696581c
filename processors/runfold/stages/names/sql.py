"""An event's SQL, as it is kept, and the datasets that only the SQL names."""

from functools import lru_cache, partial

from runfold.engine.merging import value_of
from runfold.events import wire
from runfold.events.identifiers import ref_of
from runfold.events.literals import masked_sql, quotes_names
from runfold.events.memo import remembered
from runfold.events.sql.inference import Inference, infer
from runfold.events.sql.tables import Listed
from runfold.names import split
from runfold.stages.contents import Content, content_of
from runfold.stages.names.arrival import Arrival
from runfold.stages.names.dataset_facts import RENAMED_AWAY, DatasetFact, Use
from runfold.stages.names.paths import add_dataset_fact, dataset_of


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
    if not arrival.meaning.sql_adds_nothing:
        dialect, namespace = facet.dialect if isinstance(facet.dialect, str) else "", arrival.meaning.sql_namespace
        arrival.inference = infer(content.value, dialect, namespace, _listed(event.inputs), _listed(event.outputs))


def _listed(datasets: list[wire.Dataset] | None) -> tuple[Listed, ...]:
    found = []
    for dataset in datasets or ():
        ref, symlinks = ref_of(dataset.namespace, dataset.name), dataset.facets and dataset.facets.symlinks
        found.append(_listed_as(ref, ref))
        if symlinks and symlinks.identifiers:
            found += [_listed_as(ref, ref_of(link.namespace, link.name)) for link in symlinks.identifiers]
    return tuple(found)


@lru_cache(maxsize=4_096)
def _listed_as(dataset: str, name: str) -> Listed:
    return Listed(dataset, *split(name))


def add_inferred(arrival: Arrival, found: Inference) -> None:
    """Add what the SQL says to the datasets that an event lists.

    Only a statement that has succeeded proves that its tables exist. Any other adds no new dataset.
    """
    facts, inputs, outputs, at = arrival.facts, arrival.inputs, arrival.outputs, arrival.meaning.at
    succeeded = arrival.event.run is None or arrival.event.eventType == "COMPLETE"
    read = {dataset_of(name) for name, use in inputs.items() if not use.implied}

    def add(uses: dict[str, Use], name: str, exists: bool = True) -> None:
        uses[name] = Use(at, implied=not exists, inferred=True)
        if exists:
            add_dataset_fact(facts, name, DatasetFact(named_at=at))

    for name in sorted((*found.outputs, *found.dropped)):
        if name not in outputs and (succeeded or name in read):
            add(outputs, name)
            outputs[name].lifecycle = (at, "DROP") if name in found.dropped else None
    # A table that a statement merges into, or reads to find its newest row, is not its source.
    for name in sorted(found.inputs.keys() - ({*found.outputs, *found.renamed, *outputs} - found.swapped)):
        if dataset_of(name) not in read:
            add(inputs, name, succeeded and found.inputs[name])
    if not succeeded:
        return
    for old, new in found.renamed.items():
        if value_of(outputs[new].lifecycle) != "RENAME":
            if old not in inputs or inputs[old].implied:
                add(inputs, old)
            outputs[new].lifecycle, inputs[old].lifecycle = (at, "RENAME"), (at, RENAMED_AWAY)
            if old in outputs:
                outputs[old].lifecycle = (at, "DROP")
    for name, is_view in found.is_view.items():
        add_dataset_fact(facts, name, DatasetFact(is_view=(at, is_view)))
