"""dbt: one name for a model, SQL as its code, views, exposures, tests that never ran, and hidden statements."""

import operator
import re
from typing import Any

from runfold.events.evidence_facets import MeasurementFacet, TestResult
from runfold.events.identifiers import code_digest, kept_text
from runfold.events.meaning import HIDDEN, Exposure, Meaning, Report
from runfold.events.memo import remembered
from runfold.events.producers.dialect import Dialect
from runfold.events.wire import (
    Assertion,
    Dataset,
    Deletable,
    Event,
    JobFacets,
    Named,
    OutputStatistics,
    Owner,
    Ownership,
    Tags,
    Wire,
)

_RUN_REPORT, _TESTS_REPORT, _BUILD_REPORT, _ENDING_REPORT = 40, 41, 42, 43
_RELEASE = re.compile(r"/(\d{1,9})\.(\d{1,9})[^/]*/integration/dbt")
SOURCES_PRODUCER = "urn:runfold:dbt-sources"
"""The producer of the events that `publish` makes from the results of `dbt source freshness`."""
_FIRST_TO_SEND_ACTUAL = (1, 47)
_FIRST_TO_SEND_EXPOSURES = (1, 52)
_COUNTS_ROWS = re.compile(r"postgres|redshift|snowflake|bigquery")
"""The adapters that tell dbt how many rows a statement wrote. With the others, a missing count means nothing."""
_THRESHOLD = re.compile(r"\s*([<>]=?|==?|!=|<>)\s*([0-9]{1,18})\s*")
_COUNT = re.compile(r"[1-9][0-9]{0,17}")
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {"=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne}
_PARTIAL_SUCCESS = "dbt gave this model no result: either only some of its batches succeeded, or it was reused."


class RunFacet(Wire):
    invocation_id: str | None = None
    project_name: str | None = None


class Incremental(Wire):
    strategy: str | None = None


class Config(Wire):
    materialized: str | None = None
    incremental: Incremental | None = None


class ModelFacet(Deletable):
    config: Config | None = None


class DeclaredExposure(Wire):
    unique_id: str
    name: str
    type: str | None = None
    url: str | None = None


class ExposuresFacet(Deletable):
    exposures: list[DeclaredExposure] | None = None


def _is_release_from(event: Event, first: tuple[int, int]) -> bool:
    return _release_of(str(event.producer)) >= first


@remembered
def _release_of(producer: str) -> tuple[int, int]:
    release = _RELEASE.search(producer)
    return (0, 0) if release is None else (int(release[1]), int(release[2]))


def _materialized(dataset: Dataset) -> str | None:
    """Return how a model is materialized: None if there is no `dbt_model` facet, or "" if the facet does not say."""
    model: ModelFacet | None = getattr(dataset.facets, "dbt_model", None)
    if model is None:
        return None
    return "" if model.deleted or model.config is None else model.config.materialized or ""


def _drop_build_suffix(job: Named) -> None:
    """Rename a job from `dbt build` to the name that it has otherwise, so that one model or test is one job."""
    if job.name.endswith((".build.test", ".build.snapshot")):
        job.name = ".".join(job.name.rsplit(".build.", 1))
    else:
        job.name = job.name.removesuffix(".build.run")


def _may_run_in_batches(output: Dataset) -> bool:
    model: ModelFacet | None = getattr(output.facets, "dbt_model", None)
    if model is None or model.config is None:
        return True
    strategy = "microbatch" if model.config.incremental is None else model.config.incremental.strategy
    return model.config.materialized == "incremental" and strategy == "microbatch"


def _unnamed_ending(event: Event, is_model: bool) -> Report:
    """Read an OTHER event, which stands for each of dbt's statuses `no-op`, `reused` and `partial success`.

    The first two wrote nothing. The last is the failure of a microbatch model, and it fails the whole invocation.
    """
    if is_model and any(map(_may_run_in_batches, event.outputs or ())):
        return Report(ends_as_parent=True, error=_PARTIAL_SUCCESS)
    return Report(never_ran=True)


def _restore_zero_rows(event: Event) -> None:
    """Give a row count of zero to a completed model that has none, since the integration leaves a zero out.

    With structured logs, where a job is named by its node's id, no count is ever sent.
    """
    if event.job is None or event.job.name.startswith(("model.", "snapshot.")):
        return
    for output in event.outputs or ():
        is_table = _materialized(output) in ("table", "incremental", "snapshot")
        if output.facets and is_table and _COUNTS_ROWS.search(output.namespace):
            facets = output.outputFacets = output.outputFacets or type(output.facets)()
            given = facets.outputStatistics or output.facets.outputStatistics
            # A facet with neither a count nor a size is how the integration passes on -1, which means unknown.
            if given is None or (given.rowCount is None and given.size):
                facets.outputStatistics = OutputStatistics(rowCount=0, size=given and given.size)


def _is_tolerated(test: Assertion | TestResult) -> bool:
    """Tell whether a test that did not pass found rows that its `error_if` allows, so that dbt only warned.

    The integration sends that threshold as `expected`. A count of zero proves nothing, since a broken test may give it.
    """
    threshold, count = _THRESHOLD.fullmatch(str(test.expected)), _COUNT.fullmatch(str(test.actual))
    if threshold is None or count is None or test.severity != "error":
        return False
    return not _COMPARISONS[threshold[1]](int(count[0]), int(threshold[2]))


def _restore_warnings(event: Event, assertions: list[Assertion]) -> None:
    """Turn tolerated failures into warnings. The integration sends only a test's configured severity."""
    facet = event.run.facets.test if event.run and event.run.facets else None
    failed: list[Assertion | TestResult] = [one for one in assertions if one.success is False]
    failed += [one for one in (facet and facet.tests) or () if one.status == "fail"]
    tolerated = [one for one in failed if _is_tolerated(one)]
    for test in tolerated:
        test.severity = "warn"
    if tolerated and event.eventType == "FAIL" and all(test.severity == "warn" for test in failed):
        event.eventType = "COMPLETE"


def _read_tests(event: Event, meaning: Meaning) -> None:
    """Clear the results of tests that never ran, and hide the run of a singular test that repeats a result.

    dbt reports a test that never ran as a failure with no `actual` or, with structured logs, as a failure on an ABORT
    event.
    """
    assertions = [
        assertion
        for dataset in (*(event.inputs or ()), *(event.outputs or ()))
        for facets in (dataset.facets, dataset.inputFacets, dataset.outputFacets)
        if facets is not None and facets.dataQualityAssertions is not None
        for assertion in facets.dataQualityAssertions.assertions or ()
    ]
    _restore_warnings(event, assertions)
    if not assertions:
        # A singular test's own run repeats a result that its table's test run gives, and fails even when skipped.
        if event.inputs and getattr(event.run and event.run.facets, "test", None) is not None:
            meaning.manner.role = HIDDEN
        return
    sends_actual = _is_release_from(event, _FIRST_TO_SEND_ACTUAL)
    aborted = event.eventType == "ABORT"
    for assertion in assertions:
        if assertion.success is False and (aborted or (sends_actual and assertion.actual is None)):
            assertion.success = None
    never_ran = not event.outputs and all(assertion.success is None for assertion in assertions)
    meaning.reports[_TESTS_REPORT] = (meaning.at, Report(never_ran=never_ran))


def _read_models(event: Event, meaning: Meaning) -> None:
    job_type = event.job.facets.jobType if event.job and event.job.facets else None
    # The event of a built model lists the exposures of its inputs and its output, so a missing facet means that the
    # dataset has none.
    is_built = job_type is not None and job_type.jobType == "MODEL" and event.eventType == "COMPLETE"
    lists_exposures = is_built and _is_release_from(event, _FIRST_TO_SEND_EXPOSURES)
    for dataset in filter(None, (*(event.inputs or ()), *(event.outputs or ()), event.dataset)):
        facets: Any = dataset.facets
        if facets is not None and facets.dbt_model is not None:
            meaning.views = meaning.views or {}
            meaning.views[dataset.namespace, dataset.name] = _materialized(dataset) == "view"
        if (exposures := facets and facets.dbt_exposures) is not None or lists_exposures:
            _add_exposures(meaning, dataset, exposures)
    if meaning.views and event.outputs:
        event.outputs = [output for output in event.outputs if _materialized(output) != "test"]
        meaning.query_varies = any(_materialized(output) == "incremental" for output in event.outputs)
        if event.eventType == "COMPLETE":
            _restore_zero_rows(event)


def _add_exposures(meaning: Meaning, dataset: Dataset, facet: ExposuresFacet | None) -> None:
    declared = [] if facet is None or facet.deleted else facet.exposures or []
    meaning.tally.add_details(len(declared), 0)
    meaning.exposures = meaning.exposures or {}
    meaning.exposures[dataset.namespace, dataset.name] = tuple(
        Exposure(kept_text(one.unique_id), kept_text(one.name), *(it and kept_text(it) for it in (one.type, one.url)))
        for one in declared
    )


def _read_labels(event: Event, job: JobFacets, is_test: bool) -> None:
    """Copy a node's owner and tags to its job, since dbt puts the owner on the table and the tags on the run."""
    of_run = event.run.facets.tags if event.run and event.run.facets else None
    tags = [tag for tag in (of_run and of_run.tags) or () if tag.source in ("DBT", "DBT_META")]
    if job.tags is None and of_run is not None:
        job.tags = Tags(tags=tags)
    tables = (one.facets.ownership for one in (event.inputs if is_test else event.outputs) or () if one.facets)
    owners = [Owner(tag.value) for tag in tags if tag.key == "owner" and isinstance(tag.value, str)]
    if job.ownership is None:
        job.ownership = next(filter(None, tables), Ownership(owners=owners) if owners else None)


def _interpret(event: Event, meaning: Meaning) -> None:
    _read_models(event, meaning)
    if event.dataset and (measured := event.dataset.facets) and event.producer == SOURCES_PRODUCER:
        measured.runfold_measurement = measured.runfold_measurement or MeasurementFacet()
    run_facets: Any = event.run and event.run.facets
    if run_facets is not None and run_facets.dbt_run is not None:
        meaning.reports[_RUN_REPORT] = (meaning.at, Report(external_id=run_facets.dbt_run.invocation_id))
        meaning.project = kept_text(run_facets.dbt_run.project_name or "")

    job = event.job
    if job is None or job.facets is None or (job_type := job.facets.jobType) is None:
        return
    integration = (job_type.integration or "").upper()
    if job_type.jobType == "SQL" and integration in ("DBT", ""):
        meaning.manner.role, meaning.sql_adds_nothing = HIDDEN, True
    if first := next(iter(event.outputs or event.inputs or ()), None):
        is_dbt = integration == "DBT" or (run_facets is not None and run_facets.dbt_run is not None)
        meaning.sql_namespace = first.namespace if is_dbt else meaning.sql_namespace
    if integration != "DBT":
        return
    meaning.manner.selective = meaning.owns_every_test = True
    if job.name.endswith((".build.run", ".build.snapshot")):
        meaning.reports[_BUILD_REPORT] = (meaning.at, Report(tests_follow=True))
    if event.eventType == "OTHER" and job_type.jobType not in ("JOB", "SQL"):
        meaning.reports[_ENDING_REPORT] = (meaning.at, _unnamed_ending(event, job_type.jobType == "MODEL"))
    _drop_build_suffix(job)
    if run_facets is not None and (parent := run_facets.parent or run_facets.parentRun) is not None:
        _drop_build_suffix(parent.job)
    if (sql := job.facets.sql) is not None:
        meaning.query_hash = (meaning.at, None if sql.deleted or sql.query is None else code_digest(sql.query))
    if job_type.jobType in ("MODEL", "SNAPSHOT", "SEED", "TEST"):
        _read_labels(event, job.facets, job_type.jobType == "TEST")
    _read_tests(event, meaning)


DIALECT = Dialect(
    _interpret,
    {"dbt_run": RunFacet},
    {},
    {"dbt_model": ModelFacet, "dbt_exposures": ExposuresFacet},
)
