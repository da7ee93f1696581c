"""A dataset's verdict: the faults that `check` finds, each in a few words. Only a dataset with none is green."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import get_args

from runfold.config.severity import is_mild
from runfold.engine.context import Context, name_of
from runfold.engine.reading import together
from runfold.queries.checks.faults import faults_of, incidents_holding
from runfold.queries.checks.models import Fault
from runfold.queries.datasets.models import Partition
from runfold.queries.datasets.queries import late_view, quality_view
from runfold.queries.lineage.upstream import producers_of
from runfold.queries.verdicts.models import Badge, JudgedCheck, Tone, badge, counted, plain_badge
from runfold.stages.datasets.quality import current_results
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus, changes_of
from runfold.stages.forecasts.outlooks import threats_at
from runfold.stages.incidents.current import incidents_covering
from runfold.stages.names.aliases import all_names
from runfold.stages.names.dataset_facts import Assertion, combined_fact, is_serious

_FIXED = {
    one.kind: one
    for one in (
        badge("unwritten", "No write seen", "plain"),
        badge("partial", "Partly written", "warn"),
        badge("untested", "Checks not run", "plain"),
        badge("rejected", "Cannot tell", "warn"),
        badge("unheard", "Cannot tell: its stream is quiet", "warn"),
        badge("retired", "Retired", "plain"),
        badge("ignored", "Ignored", "plain"),
    )
}
_CHANGES = {
    "code_changed": "Stale: its code changed",
    "upstream_data_changed": "Stale: an input has newer data",
    "upstream_behind": "Stale: built from stale data",
    "upstream_code_changed": "Stale: an input's code changed",
}
_HELD_UP_BY = {
    "failed": badge("held_up", "Failure upstream", "bad"),
    "quality": badge("held_up", "Bad data upstream", "bad"),
    "late": badge("held_up", "Late upstream", "warn"),
}
_AT_RISK = badge("at_risk", "Deadline at risk", "warn")
_UP_TO_DATE = badge("passed", "Up to date", "good")


async def dataset_verdicts(context: Context, datasets: Sequence[str]) -> dict[str, list[Badge]]:
    statuses = await context.read.many(DATASET_STATUS, datasets)
    await incidents_covering(context, statuses)  # Asked about together, they share one walk.
    return dict(zip(statuses, await together(_verdict(context, *one) for one in statuses.items()), strict=True))


async def _verdict(context: Context, dataset: str, status: DatasetStatus) -> list[Badge]:
    faults, name = await faults_of(context, dataset, status), name_of(dataset)
    own = dict.fromkeys(fault.kind for fault in faults if fault.dataset == name)
    badges = list(chain(*await together(_of_kind(context, dataset, status, kind) for kind in own)))
    badges += [_of_view_source(fault) for fault in faults if fault.dataset != name]
    badges = badges or [_UP_TO_DATE]
    if status.watched and dataset in await context.read.once(("threats", context.at), partial(threats_at, context)):
        badges.append(_AT_RISK)  # It is no fault, so the dataset may be up to date as well.
    return _gravest_first(badges)


async def partition_verdict(context: Context, dataset: str, status: DatasetStatus, one: Partition) -> list[Badge]:
    """Judge a partition by its own contents. It is not green, since the faults of the whole dataset count too."""
    kinds = [fault.kind for fault in await faults_of(context, dataset, status, one.id) if fault.partition]
    badges = chain(*(_stale(one.changes) if kind == "changes" else [_fixed(kind)] for kind in kinds))
    return _gravest_first(list(badges)) or [badge("passed", "Written", "plain")]


def _gravest_first(badges: list[Badge]) -> list[Badge]:
    return sorted({one.label: one for one in badges}.values(), key=lambda one: get_args(Tone).index(one.tone))


def _fixed(kind: str) -> Badge:
    return _FIXED.get(kind) or plain_badge(kind, "warn")


def _of_view_source(fault: Fault) -> Badge:
    own = _fixed(fault.kind)
    return badge(own.kind, f"A table under it: {own.label.lower()}", own.tone)


def _stale(changes: Sequence[str]) -> list[Badge]:
    return [badge("changes", _CHANGES[change], "calm") for change in changes] or [badge("changes", "Stale", "calm")]


async def _of_kind(context: Context, dataset: str, status: DatasetStatus, kind: str) -> list[Badge]:
    """Word one kind of the dataset's own faults. The list is never empty."""
    badges = []
    if kind == "changes":
        if status.stale_partitions:
            badges.append(badge(kind, counted(status.stale_partitions, "stale partition"), "calm"))
        badges += _stale(changes_of(dataset, status.raised, status.witnesses))
    elif kind in ("failing", "warnings"):
        badges = [one for one in check_badges(await judged_checks(context, dataset)) if one.kind == kind]
    elif kind == "late" and (late := await late_view(context, dataset, status)):
        return [late_badge(late.level)]
    elif kind == "held_up":
        writers = await producers_of(context.read, dataset)
        badges = [
            badge(kind, "Its job failed", "bad")
            if one.kind == "failed" and one.subject in writers
            else _HELD_UP_BY.get(one.kind) or plain_badge(kind, "warn")
            for one in await incidents_holding(context, dataset)
        ]
    return badges or [_fixed(kind)]


def late_badge(level: str) -> Badge:
    if level == "ok":
        return badge("passed", "On time", "good")
    if level == "unknown":
        return badge("late", "No delivery yet", "plain")
    return badge("late", f"Late: {level}", "warn" if is_mild(level) else "bad")


async def judged_checks(context: Context, dataset: str) -> list[JudgedCheck]:
    """List a dataset's assertion results, the gravest first and then the newest."""
    read, status = context.read, await context.read.get(DATASET_STATUS, dataset) or DatasetStatus()
    results = current_results(await combined_fact(read, await all_names(read, dataset)), status, context.policies)
    checks = [JudgedCheck(**vars(quality_view(at, one)), result=_result(one)) for at, one in results]
    return sorted(checks, key=lambda one: (get_args(Tone).index(one.result.tone), -one.at.timestamp()))


def _result(result: Assertion) -> Badge:
    if result.failed:
        return badge("failing", "Failed", "bad") if is_serious(result) else badge("warnings", "Warning", "warn")
    return badge("untested", "Did not run", "plain") if result.failed is None else badge("passed", "Passed", "good")


def check_badges(checks: list[JudgedCheck]) -> list[Badge]:
    """Count the checks that fail and those that warn. One assertion on four columns is four checks."""
    counts = Counter(one.result.kind for one in checks)
    badges = (
        badge("failing", f"{counted(counts['failing'], 'check')} failing", "bad"),
        badge("warnings", counted(counts["warnings"], "check warning"), "warn"),
    )
    return [one for one in badges if counts[one.kind]]
