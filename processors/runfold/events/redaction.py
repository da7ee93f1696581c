"""An event as the archive keeps it: on one line, with no secrets, and giving the same facts as the original.

Only the parts that look as if they may hold a secret are decoded, so all else stays exactly as it was written.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import DecodeError, Raw, json

from runfold.events.decoding import as_strict_json
from runfold.events.secrets import HIDDEN, is_secret_name, without_secrets

DROPPED_FACETS = frozenset({"environmentVariables", "environment-properties", "spark_properties", "hive_properties"})
# Views show these as they were sent.
_KEPT_WHOLE = frozenset({"runfold_inventory", "runfold_journal"})
_OF_A_COLUMN = frozenset({"name", "type"})
_IDENTIFIERS = frozenset({"runId", "run_id", "task_id", "invocation_id", "tasksState"})
# Its keys are columns, whatever they are called.
_KEYED_BY_COLUMN = "dimensions"
_FACET_GROUPS = frozenset({"facets", "inputFacets", "outputFacets"})
_DEEPEST = 32  # Each level is another pass over the text, so what is suspect below this is hidden whole.
_EMPTIED_DEPTH = 500
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]')
_LONGEST_CACHED = 4_096

_Hints = tuple[re.Pattern[bytes], ...]


def _any_of(shared: str, *words: str) -> re.Pattern[bytes]:
    """`re` is quick only at finding how a pattern starts, so this starts from a rare part that the words share."""
    around = (f"(?<={before}{shared}){after}" for before, _, after in (word.partition(shared) for word in words))
    return re.compile(f"{shared}(?:{'|'.join(around)})".encode())


# In lower case. No text holds a secret, a secret's name or a dropped facet without one of these.
_HINTS = (
    re.compile(rb'@(?<!:"@)'),  # One that starts a string, as in "@daily", follows no login.
    re.compile(rb"\\u"),
    _any_of("=", "pass=", "sig=", "signature=", "auth="),
    _any_of("w", "passw", "pwd", "jwt"),
    _any_of(
        "k", "token", *(f"{kind}{gap}key" for kind in ("account", "access", "api", "private") for gap in ("", "."))
    ),
    _any_of("cre", "secret", "credential"),
    _any_of("h", "passphrase", "authoriz"),
    _any_of(" by", "identified by"),
    _any_of("v", "environment"),
    re.compile(b"_properties"),
)
_HIDDEN = Raw(json.encode(HIDDEN))
_HIDDEN_LIST = Raw(json.encode([HIDDEN]))
_members = json.Decoder(dict[str, Raw]).decode
_items = json.Decoder(list[Raw]).decode


def redacted(payload: bytes) -> bytes:
    """The payload must be one that decodes. Redacting the result changes nothing."""
    try:
        return _redacted(payload)
    except RecursionError:  # It only just decoded, and searching it takes more of the stack.
        return _redacted(_shallower(payload))


def _redacted(payload: bytes) -> bytes:
    try:
        compact = json.format(payload, indent=-1)
    except DecodeError:
        compact = json.format(as_strict_json(payload), indent=-1)
    return bytes(_value(Raw(compact), "", 0, _HINTS))


def _shallower(payload: bytes) -> bytes:
    """With the arrays and objects at one great depth emptied."""
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(payload):
        if token[0] in b"[{" and (depth := depth + 1) == _EMPTIED_DEPTH:
            kept.append(payload[start : token.end()])
        elif token[0] in b"]}" and (depth := depth - 1) == _EMPTIED_DEPTH - 1:
            start = token.start()
    return b"".join([*kept, payload[start:]])


def _found(hints: _Hints, text: bytes) -> _Hints:
    return tuple([hint for hint in hints if hint.search(text)])


def _value(value: Raw, name: str, depth: int, hints: _Hints) -> Raw:
    """`hints` are those found in what holds the value, so it can have no other."""
    if not (hints := _found(hints, bytes(value).lower())):
        return value
    if len(value) > _LONGEST_CACHED or depth < 2:
        return _cleaned(value, name, depth, hints)
    return _cleaned_before(bytes(value), name, depth, hints)


@lru_cache(maxsize=2_048)
def _cleaned_before(text: bytes, name: str, depth: int, hints: _Hints) -> Raw:
    """Producers repeat most of their facets in every event."""
    return _cleaned(Raw(text), name, depth, hints)


def _cleaned(value: Raw, name: str, depth: int, hints: _Hints) -> Raw:
    if depth > _DEEPEST:
        return _HIDDEN
    if _starts_with(value, b"{"):
        return Raw(json.encode(_object(_decoded(_members, value), name, depth, hints)))
    if _starts_with(value, b"["):
        return Raw(json.encode([_value(item, name, depth + 1, hints) for item in _items(value)]))
    string = _decoded(json.decode, value)
    return value if (clean := without_secrets(string)) == string else Raw(json.encode(clean))


def _object(members: dict[str, Raw], name: str, depth: int, hints: _Hints) -> dict[str, Raw]:
    are_facets, clean = name in _FACET_GROUPS, {}
    label = members.get("key") or members.get("name")
    for key, member in members.items():
        if are_facets and key in DROPPED_FACETS:
            continue
        is_text = _starts_with(member, b'"')
        is_of_a_column = is_text and name == "fields" and key in _OF_A_COLUMN
        if key in _IDENTIFIERS or (are_facets and key in _KEPT_WHOLE) or is_of_a_column:
            clean[key] = member
        elif name == _KEYED_BY_COLUMN:
            clean[key] = _value(member, key, depth + 1, hints)
        elif (is_text or _starts_with(member, b'["')) and _names_a_secret(key, label):
            clean[without_secrets(key)] = _HIDDEN if is_text else _HIDDEN_LIST
        else:
            clean[without_secrets(key)] = _value(member, key, depth + 1, hints)
    return clean


def _names_a_secret(key: str, label: Raw | None) -> bool:
    """A setting is `{"password": …}`, or `{"key": "password", "value": …}`."""
    return is_secret_name(bytes(label).decode(errors="replace").strip('"') if key == "value" and label else key)


def _starts_with(value: Raw, first: bytes) -> bool:
    return memoryview(value)[: len(first)] == first


def _decoded(decode: Callable[[Any], Any], value: Raw) -> Any:
    """An event may hold text that is not UTF-8 where Runfold does not read it."""
    try:
        return decode(value)
    except (DecodeError, UnicodeDecodeError):
        return decode(bytes(value).decode(errors="replace"))
