"""An event to the facts that it gives. This is also the whole of validation."""

from typing import Any, TypeAlias

from runfold.errors import InvalidEvent
from runfold.events import wire
from runfold.events.dataset_facts import add_dataset, owners_of
from runfold.events.decoding import decode
from runfold.events.identifiers import normal_run_id, ref_of
from runfold.events.own_facts import add_inventory, add_journal
from runfold.events.producers import DIALECTS
from runfold.events.producers.dialect import Meaning
from runfold.events.timestamps import parse_time
from runfold.rules.code import Code, code_version
from runfold.rules.job_status import version_of
from runfold.rules.jobs import DECLARATIONS, JOB_FACTS, Declaration, JobFact
from runfold.rules.names import SEPARATOR, digest
from runfold.rules.run_table import RUNS
from runfold.rules.runs import EVENT_TYPES, OTHER, Manner, Report, RunFact, Use, merge_uses
from runfold.rules.tables import Facts
from runfold.rules.times import DAY, SECOND

_ERROR_LENGTH = 2_000
_TAGS_REPORT = 0
_PLACEHOLDER_NAME = "unknown"
_EVENT_TYPES: dict[Any, int] = {None: OTHER} | {name: number for number, name in enumerate(EVENT_TYPES)}
_INTERPRETERS = tuple(dialect.interpret for dialect in DIALECTS)
_NO_JOB_FACETS = wire.JobFacets()

Uses: TypeAlias = dict[str, Use]


def facts_of(payload: bytes | None, now: int) -> Facts:
    """All of an event's facts, or `InvalidEvent` and none."""
    event, warnings = decode(payload)
    at = _event_time(event, now)
    meaning = Meaning(at, {})
    for interpret in _INTERPRETERS:
        interpret(event, meaning)

    facts: Facts = []
    job = event.job
    if job is None:
        if event.run is not None or event.dataset is None:
            raise InvalidEvent("a run event needs a `job`" if event.run else "an event needs a run, job or dataset")
        add_dataset(facts, event.dataset, meaning, may_write=True)
        return facts

    ref, facets = ref_of(job.namespace, job.name), job.facets or _NO_JOB_FACETS
    inputs, outputs = _add_datasets(facts, event.inputs, meaning), _add_datasets(facts, event.outputs, meaning)
    manner = _manner(facets.jobType, meaning) if facets.jobType else None
    job_fact = JobFact(at, (at, manner.streaming) if manner else None)
    if facets.ownership is not None:
        job_fact.owners = (at, owners_of(facets.ownership))
    if facets.documentation is not None:
        job_fact.description = (at, None if facets.documentation.deleted else facets.documentation.description)
    facts.append((JOB_FACTS, ref, job_fact))
    code = _code(facets, meaning)
    if event.run is None:
        _add_job_event(facts, ref, job_fact, facets, code, inputs, outputs)
        return facts

    run = RunFact(
        (job.name != _PLACEHOLDER_NAME, True, at, ref),
        {_event_type(event.eventType): (at, at)},
        inputs,
        outputs,
        meaning.reports,
        None,
        (at, manner) if manner else None,
        code,
    )
    run.warnings = warnings
    pattern = facets.jobType and not facets.jobType.deleted and facets.jobType.emissionPattern
    if pattern and pattern.eventContentMode == "COMPLETE_SNAPSHOT" and (inputs or outputs):
        run.snapshot_at = at
    run_id = normal_run_id(event.run.runId)
    if event.run.facets is not None:
        _read_run_facets(facts, run_id, run, event.run.facets, at)
    facts.append((RUNS, run_id, run))
    return facts


def _event_time(event: wire.Event, now: int) -> int:
    try:
        at = parse_time(event.eventTime)
    except ValueError:
        raise InvalidEvent("eventTime is not a time: expected RFC 3339, such as 2026-03-01T06:30:00Z") from None
    if at > now + DAY:
        raise InvalidEvent("eventTime is more than 24 hours ahead of the clock")
    return at


def _event_type(word: object) -> int:
    if word is None or isinstance(word, str):
        number = _EVENT_TYPES.get(word and word.upper())
        if number is not None:
            return number
    raise InvalidEvent("eventType must be one of START, RUNNING, COMPLETE, ABORT, FAIL and OTHER")


def _add_datasets(facts: Facts, datasets: list[wire.Dataset] | None, meaning: Meaning) -> Uses:
    uses: Uses = {}
    for dataset in datasets or ():
        name, use = add_dataset(facts, dataset, meaning)
        uses[name] = merge_uses(uses[name], use) if name in uses else use
    return uses


def _manner(job_type: wire.JobType, meaning: Meaning) -> Manner:
    if job_type.deleted:
        return Manner()
    window = job_type.emissionPattern and job_type.emissionPattern.windowDuration
    streaming = (job_type.processingType or "").upper() in ("STREAMING", "SERVICE")
    return Manner(streaming, meaning.role, int(window * SECOND) if window else None)


def _code(facets: wire.JobFacets, meaning: Meaning) -> Code | None:
    location, source, at = facets.sourceCodeLocation, facets.sourceCode, meaning.at
    if not (location or source or meaning.query_hash or meaning.query_varies):
        return None
    return Code(
        (at, None if location.deleted else location.version) if location else None,
        (at, None if source.deleted or source.sourceCode is None else digest(source.sourceCode)) if source else None,
        meaning.query_hash,
        meaning.query_varies,
    )


def _add_job_event(
    facts: Facts, job: str, fact: JobFact, facets: wire.JobFacets, code: Code | None, inputs: Uses, outputs: Uses
) -> None:
    at = fact.last_event_at or 0
    fact.declared, fact.code = True, code
    if inputs or outputs:
        edges, version = (tuple(sorted(inputs)), tuple(sorted(outputs))), code_version(code)
        fact.edges = (at, edges)
        facts.append(
            (DECLARATIONS, job + SEPARATOR + version_of(*edges, version), Declaration(edges, version, (at, at)))
        )
    rename = facets.runfold_rename
    if rename and rename.deleted:
        fact.rename_deleted = (at, None)
    elif rename and rename.former and (old_job := ref_of(rename.former.namespace, rename.former.name)) != job:
        fact.former_names = (old_job,)
        facts.append((JOB_FACTS, old_job, JobFact(rename=(at, job))))


def _read_run_facets(facts: Facts, run_id: str, run: RunFact, facets: wire.RunFacets, at: int) -> None:
    if (parent := facets.parent or facets.parentRun) is not None:
        _add_ancestors(facts, run_id, run, parent, at)
    if facets.errorMessage is not None:
        message = facets.errorMessage.message
        run.error = (at, message and message[:_ERROR_LENGTH])
    if facets.nominalTime is not None:
        run.nominal = (at, (facets.nominalTime.nominalStartTime, facets.nominalTime.nominalEndTime))
    if facets.tags is not None:
        users = [tag.value for tag in facets.tags.tags or () if tag.key == "run_as" and isinstance(tag.value, str)]
        run.reports[_TAGS_REPORT] = (at, Report(None, users[0] if users else None))
    if facets.runfold_inventory is not None:
        run.inventory_kinds = add_inventory(facts, run_id, facets.runfold_inventory, at)
    if facets.runfold_journal is not None:
        run.journals = (add_journal(facts, run_id, facets.runfold_journal, at),)


def _add_ancestors(facts: Facts, run_id: str, run: RunFact, parent: wire.Parent, at: int) -> None:
    """A run named as parent or root exists at once."""
    parent_id = normal_run_id(parent.run.runId)
    named = _named_run(parent.job, at)
    named.child_at = at
    facts.append((RUNS, parent_id, named))
    if parent_id != run_id:
        run.parent = (at, parent_id)
    if parent.root is not None and (root_id := normal_run_id(parent.root.run.runId)) not in (parent_id, run_id):
        named.root = (at, root_id)
        facts.append((RUNS, root_id, _named_run(parent.root.job, at)))


def _named_run(job: wire.Named, at: int) -> RunFact:
    name = (job.name != _PLACEHOLDER_NAME, False, at, ref_of(job.namespace, job.name))
    return RunFact(name, {}, {}, {}, {}, named=(at, at))
