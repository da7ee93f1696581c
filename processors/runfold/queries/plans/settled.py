"""Finding, in one pass over all datasets, those that no plan needs to walk through.

Each plan walks everything upstream of its dataset, so the plans of a large project would cost the square of its size.
"""

from collections import defaultdict
from collections.abc import Iterable

from runfold.engine.context import Context
from runfold.engine.reading import together
from runfold.queries.plans.steps import own_pieces


class Survey:
    """Finds the settled datasets. A survey keeps only names, so each batch may be read with a new context."""

    def __init__(self) -> None:
        self._surveyed: set[str] = set()
        self._doubtful: set[str] = set()
        self._readers = defaultdict[str, set[str]](set)

    async def add(self, context: Context, datasets: Iterable[str]) -> None:
        await together(self._add_one(context, dataset) for dataset in datasets)

    async def _add_one(self, context: Context, dataset: str) -> None:
        self._surveyed.add(dataset)
        for piece in await own_pieces(context.read, context.policies, dataset, context.at):
            # A late view gives a step to a table under it, so the piece may be of another dataset.
            if piece.reasons or piece.readings or piece.not_run or piece.truncated_at is not None:
                self._doubtful |= {dataset, piece.dataset}
            for need in piece.needs:
                self._readers[need.dataset].add(dataset)
                if need.partitions:  # A partition may be judged differently from its whole dataset.
                    self._doubtful.add(need.dataset)

    def settled(self) -> set[str]:
        """Return the datasets that have nothing doubtful in them or upstream of them."""
        reached, pending = set(self._doubtful), list(self._doubtful)
        while pending:
            pending += (found := self._readers[pending.pop()] - reached)
            reached |= found
        return self._surveyed - reached
