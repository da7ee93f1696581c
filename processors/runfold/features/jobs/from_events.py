"""What an event says of its job, as facts."""

from runfold.events import wire
from runfold.events.identifiers import ref_of
from runfold.features.datasets.from_events import description_of, owners_of
from runfold.features.feature import Arrival
from runfold.features.jobs.facts import DECLARATIONS, JOB_FACTS, Declaration, JobFact
from runfold.features.jobs.status import version_of
from runfold.features.runs.code import code_of, code_version
from runfold.names import SEPARATOR


def read_job(arrival: Arrival) -> None:
    if arrival.event.job is None:
        return
    facets, at = arrival.event.job.facets or wire.NO_JOB_FACETS, arrival.meaning.at
    job_type = facets.jobType
    fact = JobFact(at, None if job_type is None else (at, job_type.is_streaming and not job_type.deleted))
    if facets.ownership is not None:
        fact.owners = (at, owners_of(facets.ownership))
    if facets.documentation is not None:
        fact.description = (at, description_of(facets.documentation))
    if arrival.run is None:
        _read_job_event(arrival, fact, facets)
    elif arrival.meaning.task_ids is not None:
        fact.tasks = (at, (arrival.run_id, arrival.meaning.task_ids))
    arrival.facts.append((JOB_FACTS, arrival.job, fact))


def _read_job_event(arrival: Arrival, fact: JobFact, facets: wire.JobFacets) -> None:
    facts, job, inputs, outputs, at = arrival.facts, arrival.job, arrival.inputs, arrival.outputs, arrival.meaning.at
    fact.declared, fact.code = True, code_of(facets, arrival.meaning)
    if inputs or outputs:
        listed = (name for name, use in inputs.items() if not use.implied)
        edges, version = (tuple(sorted(listed)), tuple(sorted(outputs))), code_version(fact.code)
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
