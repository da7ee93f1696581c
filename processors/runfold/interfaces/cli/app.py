"""The list of commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from runfold.interfaces.cli import (
    check,
    corrections,
    datasets,
    dbt,
    demo,
    diff,
    flags,
    history,
    impact,
    incidents,
    lineage,
    mutes,
    operating,
    policies,
    publish,
    runs,
    services,
    status,
    watch,
    why,
    workflows,
)
from runfold.interfaces.cli.framework import Command, Group

_SECTIONS: dict[str, tuple[Callable[..., None], ...]] = {
    "Get events in": (demo.demo, publish.publish, services.serve, services.worker),
    "What is wrong": (incidents.incidents, incidents.held_up, why.why, impact.impact, check.check),
    "Runs and workflows": (
        workflows.workflows,
        workflows.workflow,
        runs.runs,
        runs.run,
        workflows.jobs,
        workflows.job,
        workflows.inventory,
        runs.journal,
    ),
    "Data": (datasets.datasets, datasets.dataset, lineage.lineage, lineage.columns, datasets.plan),
    "The past": (history.history, diff.diff, history.schemas),
    "Tidy up": (corrections.doctor, corrections.retire, corrections.discard),
    "Follow changes": (watch.watch, services.notify, mutes.mute, mutes.unmute, mutes.mutes),
    "Operate": (
        status.status,
        operating.export,
        operating.events,
        operating.rebuild,
        operating.backup,
        operating.restore,
        operating.detach_archive,
        flags.settings,
    ),
}

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"runfold {version('runfold')}")
        raise typer.Exit


@app.callback()
def runfold(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fold OpenLineage events into views: what ran, what it wrote, what feeds what, and what is late.

    Each setting is a RUNFOLD_* variable and a flag; `runfold settings` lists them.

    Example: runfold publish events.jsonl && runfold workflows
    """


for section, commands in _SECTIONS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=section)(command)

_policies = typer.Typer(cls=Group, no_args_is_help=True, callback=policies.policies)
_policies.command(cls=Command)(policies.apply)
_policies.command(cls=Command)(policies.show)
_policies.command(cls=Command)(dbt.from_dbt)
app.add_typer(_policies, name="policies", rich_help_panel="Data")

_rejects = typer.Typer(cls=Group, invoke_without_command=True, callback=operating.rejects)
_rejects.command(cls=Command)(operating.retry)
app.add_typer(_rejects, name="rejects", rich_help_panel="Operate")
