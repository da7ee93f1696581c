"""Code versions."""

from runfold.rules.merging import Latest, Stored, latest


class Code(Stored):
    """What is known of the code, best first. A deleted facet is reported as None."""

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
    """A run's code, less the facets that a job event after `since` deleted or left without a version."""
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
