"""Shell completion of names, from the store."""

import shlex
from collections.abc import Callable

import typer

from runfold.errors import RunfoldError
from runfold.interfaces.cli.reading import store_settings
from runfold.printable import visible

_MOST = 200


def namespaces(ctx: typer.Context, incomplete: str) -> list[str]:
    from runfold.names import join

    # Each look-up jumps past all the names of the namespace just found.
    return _complete(ctx, 0, incomplete, lambda ref, namespace: join(namespace, "\U0010ffff"))


def names(ctx: typer.Context, incomplete: str) -> list[str]:
    from runfold.names import join

    return _complete(ctx, 1, join(ctx.params["namespace"], incomplete), lambda ref, name: ref + "\x00")


def _complete(ctx: typer.Context, part: int, prefix: str, past: Callable[[str, str], str]) -> list[str]:
    from runfold.names import split
    from runfold.stages.datasets import keys as freshness_keys
    from runfold.stages.jobs import keys as job_keys
    from runfold.storage.redis.reads import reader
    from runfold.storage.redis.store import Store

    by_kind = dict.fromkeys(["dataset", "plan", "why", "check"], freshness_keys.DATASETS) | {"job": job_keys.JOBS}
    index = by_kind.get(ctx.params.get("type") or ctx.info_name or "", job_keys.WORKFLOWS)
    found: list[str] = []
    try:
        with Store.open(store_settings(ctx), create=False) as store:
            read, start = reader(store), prefix
            while len(found) < _MOST and (refs := read.run(read.members(index, start=start, limit=1))):
                if not refs[0].startswith(prefix):
                    break
                found.append(split(refs[0])[part])
                start = past(refs[0], found[-1])
    except RunfoldError:
        return []
    # The shell's completion script would expand or run anything that needs quoting.
    return [text for text in found if text == visible(text) == shlex.quote(text)]
