"""An event to the facts that it gives. This is also the whole of validation."""

from typing import Any

from runfold.errors import InvalidEvent
from runfold.events import wire
from runfold.events.dataset_facts import add_dataset_event, description_of, owners_of
from runfold.events.decoding import decode
from runfold.events.identifiers import ERROR_LENGTH, normal_run_id, ref_of, safe_excerpt
from runfold.events.limits import Tally
from runfold.events.own_facts import add_inventory, add_journal
from runfold.events.producers import DIALECTS
from runfold.events.producers.dialect import Meaning
from runfold.events.secrets import without_secrets
from runfold.events.statements import effect_of
from runfold.events.timestamps import parse_time
from runfold.events.uses import Uses, add_uses
from runfold.rules.code import Code, code_version
from runfold.rules.fast_clocks import FAST_CLOCKS
from runfold.rules.job_status import version_of
from runfold.rules.jobs import DECLARATIONS, JOB_FACTS, Declaration, JobFact
from runfold.rules.merging import union
from runfold.rules.names import SEPARATOR, digest, join
from runfold.rules.run_table import RUNS
from runfold.rules.runs import EVENT_TYPES, OTHER, PLACEHOLDER_NAME, REAL_NAME, REFINED_NAME, Manner, Report, RunFact
from runfold.rules.tables import Facts
from runfold.rules.times import DAY, SECOND

_CLOCK_TOLERANCE = 300 * SECOND
_PRODUCER_LENGTH = 200
_FAST_CLOCK = "an eventTime was ahead of the clock, so the time that the event was received was used instead"
_MISSING_LINEAGE = "its producer reported an extractionError, so some of its lineage is missing"
_TAGS_REPORT = 0
_EVENT_TYPES: dict[Any, int] = {None: OTHER} | {name: number for number, name in enumerate(EVENT_TYPES)}
_INTERPRETERS = tuple(dialect.interpret for dialect in DIALECTS)
_NO_JOB_FACETS = wire.JobFacets()


def facts_of(payload: bytes | None, received_at: int) -> Facts:
    """All of an event's facts, or `InvalidEvent` and none."""
    event, warnings = decode(payload)
    facts: Facts = []
    at = _event_time(event, received_at)
    if at > received_at + _CLOCK_TOLERANCE:
        facts.append((FAST_CLOCKS, _producer_of(event), (received_at, at - received_at)))
        at, warnings = received_at, union(warnings, (_FAST_CLOCK,))
    meaning = Meaning(at, {}, Manner(), Tally())
    for interpret in _INTERPRETERS:
        interpret(event, meaning)

    job = event.job
    if job is None:
        if event.run is not None or event.dataset is None:
            raise InvalidEvent("a run event needs a `job`" if event.run else "an event needs a run, job or dataset")
        add_dataset_event(facts, event.dataset, meaning)
        return facts

    ref, facets = ref_of(job.namespace, job.name), job.facets or _NO_JOB_FACETS
    meaning.tally.writer = len(ref) + (len(event.run.runId) if event.run else 0)
    inputs, outputs, sources = add_uses(facts, event, ref, meaning)
    manner = _manner(facets.jobType, meaning) if facets.jobType else None
    job_fact = JobFact(at, (at, manner.streaming) if manner else None)
    if facets.ownership is not None:
        job_fact.owners = (at, owners_of(facets.ownership))
    if facets.documentation is not None:
        job_fact.description = (at, description_of(facets.documentation))
    facts.append((JOB_FACTS, ref, job_fact))
    code = _code(facets, meaning)
    if event.run is None:
        _add_job_event(facts, ref, job_fact, facets, code, inputs, outputs)
        return facts

    run_id = normal_run_id(event.run.runId)
    run = RunFact(
        (REFINED_NAME if meaning.has_refined_name else _name_rank(job), True, at, ref),
        {_event_type(event.eventType): (at, at)},
        inputs,
        outputs,
        meaning.reports,
        None,
        (at, manner) if manner else None,
        code,
    )
    run.warnings, run.sources, run.streamed = warnings, sources, manner is not None and manner.streaming
    if (sql := facets.sql) is not None:
        run.sql = (at, None if sql.deleted or not sql.query else effect_of(sql.query))
    if meaning.task_ids is not None:
        job_fact.tasks = (at, (run_id, meaning.task_ids))
    pattern = facets.jobType and not facets.jobType.deleted and facets.jobType.emissionPattern
    if pattern and pattern.eventContentMode == "COMPLETE_SNAPSHOT" and (inputs or outputs):
        run.snapshot_at = at
    if event.run.facets is not None:
        _read_run_facets(facts, run_id, run, event.run.facets, meaning)
    facts.append((RUNS, run_id, run))
    return facts


def _event_time(event: wire.Event, received_at: int) -> int:
    try:
        at = parse_time(event.eventTime)
    except ValueError:
        raise InvalidEvent("eventTime is not a time: expected RFC 3339, such as 2026-03-01T06:30:00Z") from None
    if at > received_at + DAY:
        raise InvalidEvent("eventTime is more than 24 hours ahead of the clock")
    return at


def _producer_of(event: wire.Event) -> str:
    subject, producer = event.job or event.dataset, event.producer if isinstance(event.producer, str) else ""
    return join(*(safe_excerpt(text, _PRODUCER_LENGTH) for text in (subject.namespace if subject else "", producer)))


def _name_rank(job: wire.Named) -> int:
    return PLACEHOLDER_NAME if job.name == "unknown" else REAL_NAME


def _event_type(word: object) -> int:
    if word is None or isinstance(word, str):
        number = _EVENT_TYPES.get(word and word.upper())
        if number is not None:
            return number
    raise InvalidEvent("eventType must be one of START, RUNNING, COMPLETE, ABORT, FAIL and OTHER")


def _manner(job_type: wire.JobType, meaning: Meaning) -> Manner:
    if job_type.deleted:
        return Manner()
    manner, window = meaning.manner, job_type.emissionPattern and job_type.emissionPattern.windowDuration
    manner.streaming, manner.window = job_type.is_streaming, int(window * SECOND) if window else None
    return manner


def _code(facets: wire.JobFacets, meaning: Meaning) -> Code | None:
    location, source, at = facets.sourceCodeLocation, facets.sourceCode, meaning.at
    if not (location or source or meaning.query_hash or meaning.query_varies):
        return None
    revision = None if location is None or location.deleted else location.version
    return Code(
        (at, revision and without_secrets(revision)) if location else None,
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
        listed = (name for name, use in inputs.items() if not use.implied)
        edges, version = (tuple(sorted(listed)), tuple(sorted(outputs))), code_version(code)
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


def _read_run_facets(facts: Facts, run_id: str, run: RunFact, facets: wire.RunFacets, meaning: Meaning) -> None:
    at = meaning.at
    if (parent := facets.parent or facets.parentRun) is not None:
        _add_ancestors(facts, run_id, run, parent, at)
    if facets.errorMessage is not None:
        message = facets.errorMessage.message
        run.error = (at, message and safe_excerpt(message, ERROR_LENGTH))
    if (failure := facets.extractionError) is not None and (failure.errors or failure.failedTasks != 0):
        run.warnings = union(run.warnings, (_MISSING_LINEAGE,))
    if facets.nominalTime is not None:
        run.nominal = (at, (facets.nominalTime.nominalStartTime, facets.nominalTime.nominalEndTime))
    if facets.tags is not None:
        users = [tag.value for tag in facets.tags.tags or () if tag.key == "run_as" and isinstance(tag.value, str)]
        run.reports[_TAGS_REPORT] = (at, Report(None, users[0] if users else None))
    if facets.runfold_inventory is not None:
        run.inventory_kinds = add_inventory(facts, run_id, facets.runfold_inventory, at, meaning.tally)
    if facets.runfold_journal is not None:
        run.journals = (add_journal(facts, run_id, facets.runfold_journal, at, meaning.tally),)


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
    name = (_name_rank(job), False, at, ref_of(job.namespace, job.name))
    return RunFact(name, {}, {}, {}, {}, named=(at, at))
