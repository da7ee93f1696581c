"""Tells SQL that delivers or changes rows apart from upkeep, such as VACUUM, in any dialect.

Anything that is not known to be upkeep counts as a write, apart from a CREATE TABLE AS that may bring no rows.
"""

import re
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import Tokenizer
    from sqlglot.tokenizer_core import Token

WRITES, UPKEEP, TRUNCATES, MAY_WRITE = range(4)
"""The effects of SQL. `TRUNCATES` is upkeep too, with a statement that empties or drops a table."""
WEAKEST_FIRST = UPKEEP, TRUNCATES, MAY_WRITE, WRITES
_DELETES = 4
"""A write that only takes some rows away. Outside this module it is `WRITES`, since it changes what readers get."""
_BY_STRENGTH = UPKEEP, TRUNCATES, MAY_WRITE, _DELETES, WRITES

# Longer SQL is not read, and counts as a write.
MAX_SQL_LENGTH = 131_072
_CACHE_SIZE = 16_384

_UPKEEP_VERBS = "OPTIMIZE|VACUUM|ANALY[SZ]E|REINDEX|GRANT|REVOKE|COMMENT|TRUNCATE|DROP|CREATE|ALTER"
# Most SQL does not match this, so is never tokenized: it starts with another verb, or is plainly a load.
_MAY_BE_UPKEEP = re.compile(
    rf"""(?>[\s;]|--.*+|/\*(?s:.*?)\*/)*+
    (?!CREATE\s(?!\s*TABLE\s+IF\s)[\w\s."`]*?\sAS[\s(]++(?:SELECT|WITH)\b)
    (?:{_UPKEEP_VERBS}|BEGIN|START|COMMIT|END|SET|USE|DELETE(?!(?s:.*)\bINSERT\s+INTO\s))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ENDS_WITH_NO_DATA = re.compile(r"\sNO\s+DATA[\s;]*$", re.IGNORECASE)

# The patterns below read outlines: see `_outlines`.
_BEGIN = re.compile(r"BEGIN(?: (?:TRAN|TRANSACTION|WORK|ISOLATION|READ|DEFERRED|IMMEDIATE|EXCLUSIVE)\b.*| |$)")
_NEUTRAL = re.compile(r"(?:START TRANSACTION|COMMIT|END|SET|USE|ALTER SESSION)\b|$")
_UPKEEP = re.compile(rf"(?:{_UPKEEP_VERBS})\b")
# SQL Server needs no semicolon between statements, so a write may start anywhere.
_WRITE_WITHIN = re.compile(
    r"""\ (?:SELECT|INSERT|EXEC|MERGE\ (?:INTO|\S+\ (?:AS|USING))|DELETE\ (?:FROM|WHERE|IN))\b
    | (?<!\ ON)\ UPDATE\ \S+\ (?:SET\ |=) | ^SET\ .*\ ON\ UPDATE\ """,
    re.VERBOSE,
)
_MAY_BRING_NO_ROWS = re.compile(r"CREATE TABLE (?:IF NOT EXISTS .* AS (?:SELECT|WITH|\()|.* WITH NO DATA$)")
_EMPTYING = "TRUNCATE", "DROP TABLE", "CREATE OR REPLACE TABLE"
_DELETES_EVERY_ROW = re.compile(r"DELETE (?:FROM )?\S+(?: WHERE (?:TRUE|1 = 1))?$")
_PRIVILEGES = re.compile(r"(?:GRANT|REVOKE) .*? (?:TO|FROM) ")
_DELIVERS = {
    "CREATE": re.compile(
        r""" (?<!STORED)\ AS\ (?!') | \ (?:CLONE|COPY)\ (?!GRANTS|TAGS)[\w.] | \ LOCATION\ ['=@]
        | ^CREATE\ (?:OR\ \w+\ )?(?:EXTERNAL|FOREIGN)\ TABLE | \ :PATH\b""",
        re.VERBOSE,
    ),
    "ALTER": re.compile(
        r"""\ (?:ADD(?:\ IF\ NOT\ EXISTS)?|ATTACH|EXCHANGE|REPLACE|MOVE|FETCH|IMPORT)
            \ (?:(?:SUB)?PARTITION(?!\ FIELD)|PART\ '|FILES\ \(|TABLESPACE$)
        | \ (?:SWAP\ WITH|APPEND\ FROM|SET\ (?:LOCATION|SCHEMA)|RECOVER\ PARTITIONS|SWITCH\ (?:TO|PARTITION))\b
        | \ RENAME\ (?:TO\ |AS\ |\S+$) | \ EXECUTE\ (?:ROLLBACK|ADD_FILES)
        | \ REFRESH(?:\ ['(]|$) | ^ALTER\ (?:MATERIALIZED\ )?VIEW\ .*\ (?:AS\ |REBUILD$)""",
        re.VERBOSE,
    ),
}
_OPTIONS_THAT_ATTACH = frozenset({"PATH", "URIS", "URL", "EXTERNAL_LOCATION", "LOCATION"})

_effects: dict[bytes, int] = {}


def effect_of(sql: str) -> int:
    """Classify SQL as `WRITES`, `MAY_WRITE`, `UPKEEP` or `TRUNCATES`."""
    return WRITES if (effect := _effect(sql)) == _DELETES else effect


def only_deletes(sql: str) -> bool:
    """Tell whether SQL is a write that takes some rows away and brings none."""
    return _effect(sql) == _DELETES


def _effect(sql: str) -> int:
    if len(sql) > MAX_SQL_LENGTH or not (_MAY_BE_UPKEEP.match(sql) or _ENDS_WITH_NO_DATA.search(sql[-32:])):
        return WRITES
    digest = blake2b(sql.encode(errors="surrogatepass"), digest_size=16).digest()
    effect = _effects.get(digest)
    if effect is None:
        if len(_effects) >= _CACHE_SIZE:
            _effects.clear()
        effect = _effects[digest] = _read(sql)
    return effect


def _read(sql: str) -> int:
    from sqlglot.errors import TokenError

    # Dialects differ on whether a backslash escapes a quote. The SQL is upkeep only if every valid reading says so.
    effects = []
    for backslash_escapes in {False, "\\" in sql}:
        try:
            effects.append(_effect_of_tokens(_tokenizer(backslash_escapes)().tokenize(sql)))
        except TokenError:
            continue
    return _strongest(effects)


def _strongest(effects: list[int]) -> int:
    if _DELETES in effects and MAY_WRITE in effects:
        return WRITES
    return max(effects, key=_BY_STRENGTH.index, default=WRITES)


@cache
def _tokenizer(backslash_escapes: bool) -> "type[Tokenizer]":
    # Importing sqlglot takes longer than most commands run.
    from sqlglot import Tokenizer, TokenType

    class AnyDialect(Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        STRING_ESCAPES = ["'", "\\"] if backslash_escapes else ["'"]
        HEREDOC_STRINGS = ["$"]  # noqa: RUF012
        HEREDOC_TAG_IS_IDENTIFIER = True
        SINGLE_TOKENS = Tokenizer.SINGLE_TOKENS | {"$": TokenType.HEREDOC_STRING}
        VAR_SINGLE_TOKENS = {"$"}  # noqa: RUF012
        KEYWORDS = {}  # noqa: RUF012

    return AnyDialect


def _effect_of_tokens(tokens: "list[Token]") -> int:
    effects, has_dropped = [], False
    for outline in _outlines(tokens):
        statement = outline[begin.end() :] if (begin := _BEGIN.match(outline)) else outline
        if _MAY_BRING_NO_ROWS.match(statement) and not has_dropped:
            effects.append(MAY_WRITE)
            continue
        # SQL Server's `OUTPUT … INTO` copies the deleted rows to another table.
        if statement.startswith("DELETE ") and " INTO " not in statement and not _WRITE_WITHIN.search(statement):
            effects.append(TRUNCATES if _DELETES_EVERY_ROW.match(statement) else _DELETES)
            continue
        privileges = _PRIVILEGES.match(outline)
        if _WRITE_WITHIN.search(outline, privileges.end() if privileges else 0):
            return WRITES
        if _NEUTRAL.match(statement):
            continue
        verb = _UPKEEP.match(statement)
        if not verb or (verb[0] in _DELIVERS and _DELIVERS[verb[0]].search(statement)):
            return WRITES
        has_dropped = has_dropped or verb[0] == "DROP"
        effects.append(TRUNCATES if statement.startswith(_EMPTYING) else UPKEEP)
    return _strongest(effects)


def _outlines(tokens: "list[Token]") -> Iterator[str]:
    """Yield an outline of each statement, made of its words in upper case.

    A string becomes `'`, a quoted or dotted name becomes `.`, and everything in brackets becomes one `(`. The exception
    is a bracketed option that is given a path, which adds `:PATH`.
    """
    words: list[str] = []
    depth, previous, listed_in = 0, "", ""
    for token in tokens:
        kind = token.token_type.name
        word = "'" if kind.endswith("STRING") else "." if kind == "IDENTIFIER" else token.text.upper()
        if kind == "SEMICOLON":
            yield " ".join(words)
            words, depth = [], 0
        elif kind == "R_PAREN":
            depth = max(depth - 1, 0)
        elif depth:
            depth += kind == "L_PAREN"
            if previous in _OPTIONS_THAT_ATTACH and word in ("'", "=", ".") and listed_in in ("OPTIONS", "WITH"):
                words.append(":PATH")
        elif kind == "L_PAREN":
            depth, listed_in = 1, words[-1] if words else ""
            words.append("(")
        elif words and (kind == "DOT" or previous == "."):
            words[-1] = "."
        else:
            words.append(word)
        previous = token.text.upper()
    yield " ".join(words)
