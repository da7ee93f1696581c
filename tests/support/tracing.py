"""Outputs that have a schema, column lineage and statistics."""

from tests.support.folding import named, run_event


def field(text, *steps, **more):
    """From `table.column`. A step is a type and a subtype."""
    table, _, column = text.rpartition(".")
    return named(table, field=column, transformations=[{"type": kind, "subtype": sub} for kind, sub in steps], **more)


def table(name, schema="", wide=(), rows=None, size=None, **columns):
    """`schema` reads `id:int name`. Each column is given the fields that it comes from."""

    def fields(given):
        return [field(one) if isinstance(one, str) else one for one in given]

    facets = {"outputStatistics": {"rowCount": rows, "size": size}}
    if schema:
        pairs = (part.partition(":") for part in schema.split())
        facets["schema"] = {"fields": [{"name": column, "type": kind or None} for column, _, kind in pairs]}
    if columns or wide:
        linked = {column: {"inputFields": fields(given)} for column, given in columns.items()}
        facets["columnLineage"] = {"fields": linked, "dataset": fields(wide)}
    return named(name, facets=facets)


def made(job, at, inputs, *outputs, sql=None, code=None, end="COMPLETE", facets=None):
    job_facets = {"sql": sql and {"query": sql}, "sourceCodeLocation": code and {"version": code}}
    return run_event(f"{job}@{at}", end, at, job, inputs, outputs, facets, job_facets)
