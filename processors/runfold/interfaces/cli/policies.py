"""`policies apply` and `policies show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runfold.config.toml_files import read_config
from runfold.errors import InvalidInput, Unavailable
from runfold.interfaces.cli import output
from runfold.interfaces.cli.output import say, visible
from runfold.interfaces.cli.reading import PATIENCE_SECONDS, open_store

if TYPE_CHECKING:
    from runfold.storage.redis.store import Store


def policies() -> None:
    """Say when a dataset is late, and when a run is silent.

    Example: runfold policies apply policies.toml
    """


def apply(ctx: typer.Context, file: Annotated[Path, typer.Argument(metavar="FILE", help="In TOML.")]) -> None:
    """Replace all the policies with those of a file. A wrong file changes nothing.

    Example: runfold policies apply policies.toml
    """
    from runfold.config.policies import parse_policies
    from runfold.operations.control import copy_now
    from runfold.pipeline.derive import settle

    text = read_config(file)
    try:
        parse_policies(text)
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None
    with open_store(ctx, create=True) as store:
        if not text.strip() and store.policy_text().strip():
            raise InvalidInput(f"{file} is empty. To remove all the policies, apply a file that holds only a comment")
        applied = store.save_policies(text)
        if not store.settings.kafka_bootstrap_servers:
            settle(store, patience=PATIENCE_SECONDS)
        output.line(f"Applied the policies: {len(applied.dataset)} for datasets, {len(applied.job)} for jobs.")
        try:
            copy_now(store)
        except Unavailable as error:
            say(f"note: They are only in Redis until a worker can copy them. {error}", "yellow")
        _point_out_unmatched(store)


def show(ctx: typer.Context) -> None:
    """Print the policies in force, as the file that was applied.

    Example: runfold policies show > policies.toml
    """
    with open_store(ctx, reads_views=True) as store:
        if not (text := store.policy_text()):
            say("There are no policies. Add some with `runfold policies apply FILE`.")
            return
        for line in text.removesuffix("\n").split("\n"):
            print("\t".join(map(visible, line.split("\t"))))
        _point_out_unmatched(store)


def _point_out_unmatched(store: "Store") -> None:
    from runfold.operations.queries import Queries

    for line in Queries(store).unmatched_policies():
        say(f"note: {line}", "yellow")
