"""Arguments and options that several commands take."""

from typing import Annotated

import typer

from runfold.cli import completion

Json = Annotated[bool, typer.Option("--json", help="Print what HTTP returns.")]
At = Annotated[str | None, typer.Option("--at", metavar="TIME", help="Judge late and silent as at this RFC 3339 time.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", help="How many to list.")]
Cursor = Annotated[str | None, typer.Option("--cursor", metavar="CURSOR", help="Continue from the page before.")]
InNamespace = Annotated[str | None, typer.Option("--namespace", metavar="NAMESPACE", help="Only in this namespace.")]
Namespace = Annotated[
    str, typer.Argument(metavar="NAMESPACE", help="As its events give it.", autocompletion=completion.namespaces)
]
Name = Annotated[
    str, typer.Argument(metavar="NAME", help="Its name in that namespace.", autocompletion=completion.names)
]

PAGE = 100
