"""A run's summary."""

from dataclasses import dataclass
from functools import cached_property

from runfold.engine.merging import value_of
from runfold.engine.reading import Reader
from runfold.names import digest
from runfold.stages.names.aliases import canonical_name, canonical_names, canonical_uses
from runfold.stages.names.dataset_facts import Use, listed_inputs
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_run

_WIDE = 8
_MOST_PAIRS = 10_000


@dataclass
class Footprint:
    """What a run read and wrote, by canonical name."""

    run_id: str
    run: RunFact
    inputs: dict[str, Use]
    outputs: dict[str, Use]
    given_sources: dict[str, tuple[str, ...]]
    unlisted: list[str]
    """Names in its column lineage, which become inputs once an event lists them."""
    reads_only_outputs: bool
    is_wide: bool
    """It has so many inputs and outputs that nothing may be done for each pair of them."""

    def sources(self, dataset: str) -> dict[str, Use]:
        names = self.given_sources.get(dataset, self.inputs)
        return {name: self.inputs[name] for name in names if name != dataset and name in self.inputs}

    def shares_sources(self, dataset: str) -> bool:
        return self.is_wide and dataset not in self.given_sources

    @cached_property
    def run_digest(self) -> str:
        return digest(repr(self.run))

    @cached_property
    def has_too_many_pairs(self) -> bool:
        """To follow each output to each input, as a view is. By the run's own names, so that no alias bears on it."""
        inputs, outputs = self.run.current(self.run.inputs), self.run.current(self.run.outputs)
        return len(outputs) > _WIDE and _parts(inputs) * len(outputs) > _MOST_PAIRS

    def reads_other_than(self, dataset: str) -> bool:
        return len(self.inputs) > (dataset in self.inputs)


def _parts(uses: dict[str, Use]) -> int:
    return sum(len(use.named_partitions) or 1 for use in uses.values())


async def footprint_of(read: Reader, run_id: str) -> Footprint | None:
    key = "footprint", run_id

    async def work_out() -> Footprint | None:
        if (run := await load_run(read, run_id)) is None:
            return None
        listed, unlisted = await listed_inputs(read, run.current(run.inputs))
        inputs, outputs = await canonical_uses(read, listed), await canonical_uses(read, run.current(run.outputs))
        given: dict[str, tuple[str, ...]] = {}
        for name, sources in value_of(run.sources) or ():
            output = await canonical_name(read, name)
            given[output] = await canonical_names(read, (*sources, *given.get(output, ())))
        if has_many_outputs := _parts(outputs) > _WIDE:
            read.pin(key)
        is_wide = has_many_outputs and _parts(inputs) > _WIDE
        return Footprint(run_id, run, inputs, outputs, given, unlisted, inputs.keys() <= outputs.keys(), is_wide)

    return await read.once(key, work_out)
