"""Producers whose clocks are ahead."""

from runfold.engine.reading import Reader
from runfold.names import split
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.table import FAST_CLOCKS
from runfold.times import DAY, SECOND


async def clock_problems(read: Reader, now: int, most: int) -> list[str]:
    """Describe each producer that has sent an event from the future in the last day, up to `most` producers."""
    recent = [producer for at, producer in await read.newest(run_keys.FAST_CLOCKS, most) if at > now - DAY]
    return [
        f"The producer {producer or 'with no name'!r} in namespace {namespace!r} stamps events "
        f"{ahead // (60 * SECOND):,} minutes ahead, so the time received is used: set its clock or time zone"
        for key, (_, ahead) in (await read.many(FAST_CLOCKS, recent)).items()
        for namespace, producer in [split(key)]
    ]
