"""Code versions."""

from runfold.engine.merging import Latest, Stored, latest
from runfold.events import wire
from runfold.events.identifiers import code_digest
from runfold.events.meaning import Meaning
from runfold.events.secrets import without_secrets


class Code(Stored):
    """What is known of a job's code, with the best source of a version first. A deleted facet is reported as None."""

    revision: Latest[str | None] = None
    source_hash: Latest[str | None] = None
    query_hash: Latest[str | None] = None
    query_varies: bool = False
    """The query's text differs between runs of the same code."""


def merge_code(a: Code | None, b: Code | None) -> Code | None:
    if a is None or b is None:
        return a or b
    return Code(
        latest(a.revision, b.revision),
        latest(a.source_hash, b.source_hash),
        latest(a.query_hash, b.query_hash),
        a.query_varies or b.query_varies,
    )


def without_withdrawn(code: Code | None, since: int, declared: Code | None) -> Code | None:
    """Return a run's code without the facets that a job event after `since` deleted or left without a version."""
    if code is None or declared is None:
        return code

    def kept(own: Latest[str | None], other: Latest[str | None]) -> Latest[str | None]:
        return None if other is not None and other[1] is None and other[0] > since else own

    return Code(
        kept(code.revision, declared.revision),
        kept(code.source_hash, declared.source_hash),
        kept(code.query_hash, declared.query_hash),
        code.query_varies,
    )


def dated_code_version(code: Code | None) -> tuple[int, str] | None:
    if code is not None:
        for report in (code.revision, code.source_hash, None if code.query_varies else code.query_hash):
            if report is not None and report[1] is not None:
                return report[0], report[1]
    return None


def code_version(code: Code | None) -> str | None:
    dated = dated_code_version(code)
    return None if dated is None else dated[1]


def code_of(facets: wire.JobFacets, meaning: Meaning) -> Code | None:
    location, source, at = facets.sourceCodeLocation, facets.sourceCode, meaning.at
    if not (location or source or meaning.query_hash or meaning.query_varies):
        return None
    revision = None if location is None or location.deleted else location.version
    return Code(
        (at, revision and without_secrets(revision)) if location else None,
        (at, None if source.deleted or source.sourceCode is None else code_digest(source.sourceCode))
        if source
        else None,
        meaning.query_hash,
        meaning.query_varies,
    )
