"""Jobs that leave something new behind with each run: a job name, a partition, a path, an open run or a journal."""

from msgspec.json import decode, encode

from benchmarks.estate import AIRFLOW, Table, Task, Workflow
from benchmarks.templates import Run, event, timestamp
from benchmarks.workload import uuid7

_WORKFLOW = Workflow(AIRFLOW, "odd", "platform")
_LAKE = "s3://lake"


def _table(name):
    return {"namespace": _LAKE, "name": name}


def _partition(name, at, side):
    condition = {"type": "partition", "partitions": [{"identifier": f"at={timestamp(at)}"}]}
    return _table(name) | {f"{side}Facets": {"subset": {f"{side}Condition": condition}}}


def _stamped(number, at, start, end):
    for one in (start, end):
        one["job"]["name"] += f"_{timestamp(at)}"
    if number % 10 == 0:
        end["outputs"] = [_table(f"exports/{number}")]
    return start, end


def _partitioned(number, at, start, end):
    """Each second job reads what the one before it wrote."""
    end["outputs"] = [_partition(f"events/{number}", at // 86_400 * 86_400, "output")]
    if number % 2:
        end["inputs"] = [_partition(f"events/{number - 1}", at // 86_400 * 86_400, "input")]
    return start, end


def _new_path(number, at, start, end):
    end["outputs"] = [path := _table(f"snapshots/{number}/{end['run']['runId']}")]
    if number % 2:
        link = {"namespace": "glue://catalog", "name": f"snapshots_{number}", "type": "TABLE"}
        path["facets"] = {"symlinks": {"identifiers": [link]}}
    return start, end


def _never_ending(number, at, start, end):
    return (start,)


def _journalled(number, at, start, end):
    steps = [{"seq": seq, "step": ("requested", "completed")[seq % 2], "activity": f"a{seq // 2}"} for seq in range(8)]
    end["run"]["facets"]["runfold_journal"] = {"entries": steps}
    return start, end


SHAPES = (_stamped, _partitioned, _new_path, _never_ending, _journalled)


class OddJobs:
    def __init__(self, of_each_shape):
        output = Table(_LAKE, "replaced", 3)
        self._jobs = [
            (shape, number, Task(f"{shape.__name__[1:]}_{number}", [], [output]))
            for shape in SHAPES
            for number in range(of_each_shape)
        ]

    def payloads(self, midnight, draw):
        """A run of each on that day."""
        for place, (shape, number, task) in enumerate(self._jobs):
            at = midnight + 3_600 + 20 * place
            run = Run(uuid7(at, draw), _WORKFLOW, at, task)
            start, end = (decode(event(run, kind, at + 10 * turn)) for turn, kind in enumerate(("START", "COMPLETE")))
            yield from map(encode, shape(number, at, start, end | {"outputs": []}))
