"""What an event's SQL adds to its lists of datasets. The result depends on nothing but that event.

Most events list all that their SQL names. A scan of the text tells that, and such SQL is never parsed.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from runfold.events.literals import CUT
from runfold.events.memo import remembered
from runfold.events.sql.tables import Home, Listed, Name, Tables, dialect_of, unlisted_dataset

if TYPE_CHECKING:
    from runfold.events.sql.scripts import Script

_QUOTED = r""" "[^"]*+" | `[^`]*+` """
_VARYING = re.compile(
    rf"""(?P<kept> '[^']*+' | {_QUOTED} ) | (?P<comment> --[^\n]*+ | /\*.*?(?:\*/|\Z) )
    | (?<=[\s(,=<>]) (?: \d++ (?![\w.-]) | %s | %\(\w++\)s )""",
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(rf"[\w$#-]++\*? | {_QUOTED} | \[[^\][]*+\]", re.VERBOSE)
_NAME = re.compile(rf"(?: {_PART.pattern} ) (?> \. (?: {_PART.pattern} ) )*+", re.VERBOSE)
_BEFORE_A_TABLE = frozenset({"from", "join", "using", "into", "update", "table", "overwrite", "clone"})
_DEFINES = frozenset({"create", "rename", "swap", "schema"})
_CHANGES = frozenset({"insert", "merge", "update", "delete", "truncate", "drop", "into"})


class Inference(NamedTuple):
    """What SQL says about datasets, whether or not its event lists them."""

    inputs: Mapping[str, bool]
    """Whether each is surely a table. A name with no schema may be a temporary table from an earlier statement."""
    outputs: Mapping[str, frozenset[str] | None]
    """The sources of each, or None if some of them could not be named."""
    is_view: Mapping[str, bool]
    renamed: Mapping[str, str]
    dropped: tuple[str, ...]
    swapped: frozenset[str]
    """The tables that took one another's rows, and so are inputs as well as outputs."""


def without_values(masked: str) -> str:
    """Take the comments, numbers and parameters out of masked SQL, so that each run of a statement gives one text."""
    return _VARYING.sub(lambda found: found["kept"] or (" " if found["comment"] else "0"), masked)


@remembered
def _script(sql: str, dialect: str) -> "Script":
    from runfold.events.sql.scripts import read_script

    return read_script(sql, dialect)


def script_of(masked: str, dialect: str) -> "Script":
    return _script("" if masked.endswith(CUT) else without_values(masked), dialect)


def _may_add(masked: str, tables: Tables, inputs: int, outputs: int) -> bool:
    """Tell, without parsing, whether SQL may say more than an event that lists these tables."""
    texts = _NAME.findall(without_values(masked).lower())
    words = set(texts)
    if not words.isdisjoint(_DEFINES) or (inputs > 1 and outputs > 1) or (not outputs and words & _CHANGES):
        return True
    names = {text: tuple(re.sub(r'["`\[\]]', "", text).split(".")) for text in words}
    # In `o.id`, `o` is an alias, which the SQL also gives on its own. In `FROM a, raw.b`, `raw` is not.
    aliases = {name[-1] for name in names.values()}
    found = {
        names[text]
        for before, text in zip(["", *texts], texts, strict=False)
        if before in _BEFORE_A_TABLE or ("." in text and names[text][0] not in aliases and not text[0].isdigit())
    }
    unlisted = {name for name in found if not tables.matches(name)}
    knows_default_schema = any(len(name) == 1 for name in found - unlisted)
    return any(len(name) > 1 or knows_default_schema for name in unlisted)


@remembered
def infer(
    masked: bytes, dialect: str, namespace: str, inputs: tuple[Listed, ...], outputs: tuple[Listed, ...]
) -> Inference | None:
    """Work out what SQL says about datasets, or return None if it can add nothing to these inputs and outputs.

    `namespace` is where the SQL's tables are, if the producer is known to use only one.
    """
    sql, listed = masked.decode(), (*outputs, *inputs)
    tables, written = Tables(listed), {one.dataset for one in outputs}
    if not (listed or namespace) or not _may_add(sql, tables, len({one.dataset for one in inputs}), len(written)):
        return None
    script = script_of(sql, dialect_of(sql, [dialect, namespace, *(one.namespace for one in listed)]))
    home = tables.home(script.names) or _home_in(namespace, listed)
    found = (
        (name, tables.dataset(name) if tables.matches(name) else unlisted_dataset(name, home)) for name in script.names
    )
    datasets = {name: dataset for name, dataset in found if dataset is not None}
    return _inference(script, datasets, written) if datasets else None


def _home_in(namespace: str, listed: tuple[Listed, ...]) -> Home | None:
    """Name tables as any listed table in the namespace is named. With none, a name needs its catalog and schema."""
    parts = next((one.parts for one in listed if one.namespace == namespace and "." in one.name), ("", "", ""))
    return Home(namespace, parts, parts) if namespace else None


def _inference(script: "Script", datasets: dict[Name, str], written: set[str]) -> Inference:
    outputs: dict[str, frozenset[str] | None] = {}
    for name in script.writes.keys() & datasets.keys():
        known, sources = outputs.get(datasets[name], frozenset()), script.writes[name]
        is_whole = known is not None and sources <= datasets.keys()
        outputs[datasets[name]] = frozenset(datasets[one] for one in sources).union(known or ()) if is_whole else None
    dropped = {datasets[name] for name in script.dropped & datasets.keys()}.difference(outputs)
    renamed = {datasets[old]: datasets[new] for old, new in script.renamed.items() if {old, new} <= datasets.keys()}
    if not written <= {*outputs, *dropped, *renamed}:
        # The event has an output that the SQL does not name. That may be the SQL's target, under another name.
        outputs, dropped = {name: sources for name, sources in outputs.items() if name in written}, set()
    return Inference(
        inputs={datasets[name]: len(name) > 1 for name in sorted(script.reads & datasets.keys(), key=len)},
        outputs=outputs,
        is_view={datasets[name]: is_view for name, is_view in script.is_view.items() if datasets.get(name) in outputs},
        renamed={old: new for old, new in renamed.items() if new in outputs and old not in outputs},
        dropped=tuple(dropped),
        swapped=frozenset(datasets[name] for name in script.swapped & datasets.keys()),
    )
