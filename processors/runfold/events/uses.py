"""An event's inputs and outputs: those that it lists, and those that only its facets name."""

from typing import TypeAlias

from runfold.events import wire
from runfold.events.dataset_facts import add_dataset, facet_groups, renamed_from
from runfold.events.identifiers import MAX_NAME_LENGTH, ref_of
from runfold.events.limits import Tally
from runfold.events.producers.dialect import Meaning
from runfold.rules.datasets import DATASET_FACTS, NOTHING_KNOWN
from runfold.rules.merging import Latest
from runfold.rules.runs import RENAMED_AWAY, Use, merge_uses
from runfold.rules.tables import Facts

Uses: TypeAlias = dict[str, Use]
Sources: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]


def _add(uses: Uses, name: str, use: Use) -> None:
    uses[name] = merge_uses(uses[name], use) if name in uses else use


def add_uses(facts: Facts, event: wire.Event, job: str, meaning: Meaning) -> tuple[Uses, Uses, Latest[Sources]]:
    """Return the inputs, the outputs, and the sources that the `lineage` facet gives each output."""
    inputs: Uses = {}
    outputs: Uses = {}
    at = meaning.at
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
    return inputs, outputs, (at, _add_lineage(facts, lineage, inputs, outputs, at, meaning.tally)) if lineage else None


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
