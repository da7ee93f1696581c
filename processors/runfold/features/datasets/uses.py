"""An event's inputs and outputs: those that it lists, and those that only its facets name."""

from typing import TypeAlias

from runfold.engine.tables import Facts
from runfold.events import wire
from runfold.events.identifiers import MAX_NAME_LENGTH, ref_of
from runfold.events.limits import Tally
from runfold.features.datasets.facts import DATASET_FACTS, NOTHING_KNOWN, RENAMED_AWAY, Use, merge_uses
from runfold.features.datasets.from_events import add_dataset, add_dataset_event, facet_groups, renamed_from
from runfold.features.feature import Arrival
from runfold.features.runs.facts import Sources

Uses: TypeAlias = dict[str, Use]


def _add(uses: Uses, name: str, use: Use) -> None:
    uses[name] = merge_uses(uses[name], use) if name in uses else use


def read_datasets(arrival: Arrival) -> None:
    facts, event, meaning, job = arrival.facts, arrival.event, arrival.meaning, arrival.job
    inputs, outputs, at = arrival.inputs, arrival.outputs, meaning.at
    if event.job is None and event.dataset is not None:
        add_dataset_event(facts, event.dataset, meaning)
        return
    for dataset in event.inputs or ():
        _add(inputs, *add_dataset(facts, dataset, meaning, job, is_written=False))
    for dataset in event.outputs or ():
        name, use = add_dataset(facts, dataset, meaning, job, is_written=True)
        _add(outputs, name, use)
        if use.lifecycle is not None and (previous := renamed_from(dataset)) is not None and previous != name:
            meaning.tally.add_datasets(1, len(previous))
            facts.append((DATASET_FACTS, previous, NOTHING_KNOWN))
            _add(inputs, previous, Use(at, lifecycle=(at, RENAMED_AWAY)))
        for facets in facet_groups(dataset):
            if facets.columnLineage is not None:
                for source in _named_by(facets.columnLineage):
                    if source not in inputs:
                        meaning.tally.add_datasets(1, len(source))
                        inputs[source] = Use(at, implied=True)
    lineage = event.job.facets.lineage if event.job and event.job.facets else None
    if lineage is not None:
        arrival.sources = at, _add_lineage(facts, lineage, inputs, outputs, at, meaning.tally)


def _named_by(facet: wire.ColumnLineage) -> set[str]:
    named = {field for column in (facet.fields or {}).values() for field in column.inputFields or ()}
    return {
        ref_of(one.namespace, one.name)
        for one in (() if facet.deleted else named.union(facet.dataset or ()))
        if one.namespace is not None and one.name and max(len(one.namespace), len(one.name)) <= MAX_NAME_LENGTH
    }


def _add_lineage(facts: Facts, facet: wire.Lineage, inputs: Uses, outputs: Uses, at: int, tally: Tally) -> Sources:
    def add_entity(uses: Uses, entity: wire.LineageEntity) -> str | None:
        if entity.type != "DATASET" or entity.namespace is None or entity.name is None:
            return None
        name = ref_of(entity.namespace, entity.name)
        if name not in uses:
            tally.add_datasets(1, len(name))
        facts.append((DATASET_FACTS, name, NOTHING_KNOWN))
        _add(uses, name, Use(at))
        return name

    sources: dict[str, set[str]] = {}
    for entry in () if facet.deleted else facet.entries or ():
        output = add_entity(outputs, entry)
        if output is None and not _is_own_job(entry):
            continue
        given = [*(entry.inputs or ()), *(one for field in (entry.fields or {}).values() for one in field.inputs or ())]
        names = {name for entity in given if (name := add_entity(inputs, entity)) is not None}
        if output is not None and (given or entry.inputs is not None) and not any(map(_is_own_job, given)):
            tally.add_details(len(names), len(names) * len(output) + sum(map(len, names)))
            sources.setdefault(output, set()).update(names)
    return tuple((output, tuple(sorted(names))) for output, names in sorted(sources.items()))


def _is_own_job(entity: wire.LineageEntity) -> bool:
    return entity.type == "JOB" and entity.name is None
