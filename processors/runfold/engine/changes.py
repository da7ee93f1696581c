"""The changes that the feed announces. The store adds `id` and `cursor` to each."""

from datetime import datetime

from msgspec import Struct, field

from runfold.names import split
from runfold.times import moment


class Change(Struct, gc=False):
    type: str
    subject: dict[str, str]
    before: object = field(name="from")
    to: object
    at: datetime


def named_change(kind: str, ref: str, before: object, to: object, at: int) -> Change:
    namespace, name = split(ref)
    return Change(kind, {"namespace": namespace, "name": name}, before, to, moment(at))


def run_change(kind: str, run_id: str, job: str, before: object, to: object, at: int) -> Change:
    namespace, name = split(job)
    return Change(kind, {"run_id": run_id, "namespace": namespace, "name": name}, before, to, moment(at))
