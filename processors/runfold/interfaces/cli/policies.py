"""`policies apply` and `policies show`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runfold.errors import InvalidInput, Unavailable
from runfold.interfaces.cli import output
from runfold.interfaces.cli.output import Cell, Styled, counted, joined, say
from runfold.interfaces.cli.reading import PATIENCE_SECONDS, open_store
from runfold.names import split
from runfold.printable import visible

if TYPE_CHECKING:
    from runfold.queries.joining.preview import Preview
    from runfold.storage.redis.store import Store

_NAMES_SHOWN = 5


def policies() -> None:
    """Say when a dataset is late, when a run is silent, and which names are one.

    Example: runfold policies apply policies.toml
    """


def apply(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="In TOML.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would join and watch, and change nothing.")
    ] = False,
) -> None:
    """Replace all the policies with those of a file. A wrong file changes nothing.

    Example: runfold policies apply policies.toml
    """
    from runfold.config.policies import parse_policies
    from runfold.config.toml_files import read_config
    from runfold.pipeline.derive import settle
    from runfold.services.control import copy_now
    from runfold.services.queries import Queries

    text = read_config(file)
    try:
        parsed = parse_policies(text)
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None
    with open_store(ctx, create=not dry_run) as store:
        if not text.strip() and store.policy_text().strip():
            raise InvalidInput(f"{file} is empty. To remove all the policies, apply a file that holds only a comment")
        changes_joins = parsed.same != store.policies().same
        if dry_run:
            _show_preview(Queries(store).preview(parsed))
            return
        if changes_joins:
            with suppress(Unavailable):  # Policies can be applied while the archive is away.
                _point_out_retired(Queries(store).preview(parsed))
        applied = store.save_policies(text)
        if not store.settings.kafka_bootstrap_servers:
            settle(store, patience=None if changes_joins else PATIENCE_SECONDS)
        joins = f", {len(applied.same)} for names" if applied.same else ""
        output.line(f"Applied the policies: {len(applied.dataset)} for datasets, {len(applied.job)} for jobs{joins}.")
        try:
            copy_now(store)
        except Unavailable as error:
            say(f"note: They are only in Redis until a worker can copy them. {error}", "yellow")
        _point_out_unmatched(store)


def _show_preview(preview: "Preview") -> None:
    for kind, regrouping in (("job", preview.jobs), ("dataset", preview.datasets)):
        for ref, own in regrouping.joined.items():
            output.line(f"join {counted(len(own), kind)} as ", _name(ref), ": ", _some(own))
        for ref, own in regrouping.parted.items():
            output.line(f"part the {kind} ", _name(ref), f" into {len(own):,}: ", _some(own))
    for ref, (old, new) in preview.policies.items():
        output.line(
            "dataset ", _name(ref), " changes its" if old and new else " gains a" if new else " loses its", " policy"
        )
    for kind, changed in (("job", preview.job_owners), ("dataset", preview.dataset_owners)):
        for ref, owners in changed.items():
            output.line(f"{kind} ", _name(ref), " goes to ", joined(owners) if owners else "nobody")
    _point_out_retired(preview)
    same = (
        ""
        if any((*preview.jobs, *preview.datasets, preview.policies, preview.job_owners, preview.dataset_owners))
        else "No name and no dataset's policy would change. "
    )
    say(f"{same}Nothing was applied.")


def _point_out_retired(preview: "Preview") -> None:
    for kind, refs in (("job", preview.retired_jobs), ("dataset", preview.retired_datasets)):
        for ref in refs:
            undo = shlex.join(["runfold", "retire", kind, "--undo", "--", *split(ref)])
            say(
                f"note: These rules join a current {kind} to a retired one, which retires both. To undo: {undo}",
                "yellow",
            )


def _name(ref: str) -> Cell:
    namespace, name = split(ref)
    return [Styled(namespace, "dim"), " ", name]


def _some(refs: list[str]) -> Cell:
    more = len(refs) - _NAMES_SHOWN
    return joined([*map(_name, refs[:_NAMES_SHOWN]), f"and {more:,} more" if more > 0 else None])


def show(ctx: typer.Context) -> None:
    """Print the policies in force, as the file that was applied.

    Example: runfold policies show > policies.toml
    """
    with open_store(ctx, reads_views=True) as store:
        if not (text := store.policy_text()):
            say("There are no policies. Add some with `runfold policies apply FILE`.")
            return
        for line in text.removesuffix("\n").split("\n"):
            print(visible(line, keeping="\t"))
        _point_out_unmatched(store)


def _point_out_unmatched(store: "Store") -> None:
    from runfold.services.queries import Queries

    for line in Queries(store).unmatched_policies():
        say(f"note: {line}", "yellow")
