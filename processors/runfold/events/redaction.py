"""An event as the archive keeps it: on one line, with no secrets, and giving the same facts as the original.

Only the parts that look as if they may hold a secret are decoded, so all else stays exactly as it was written.
"""

from functools import lru_cache

from msgspec import Raw, json

from runfold.events.decoding import as_strict_json
from runfold.events.secrets import HIDDEN, is_secret_name, without_secrets

DROPPED_FACETS = frozenset({"environmentVariables", "environment-properties", "spark_properties", "hive_properties"})
# Views show these as they were sent.
_KEPT_WHOLE = frozenset({"runfold_inventory", "runfold_journal", "schema"})
_IDENTIFIERS = frozenset({"runId", "run_id", "task_id", "invocation_id", "tasksState"})
# Its keys are columns, whatever they are called.
_KEYED_BY_COLUMN = "dimensions"
_FACET_GROUPS = frozenset({"facets", "inputFacets", "outputFacets"})
_DEEPEST = 32
_LONGEST_CACHED = 4_096

# In lower case. No text holds a secret, a secret's name or a dropped facet without one of these.
_HINTS = (
    *(b"@", b"\\u", b"pass", b"pwd", b"secret", b"token", b"sig=", b"signature=", b"credential", b"auth=", b"authoriz"),
    *(b"jwt", b"identified by", b"environment", b"_properties"),
)
_KEY_HINTS = (b"account", b"access", b"api", b"private")
_HIDDEN = json.encode(HIDDEN)
_members = json.Decoder(dict[str, Raw]).decode
_items = json.Decoder(list[Raw]).decode


def redacted(payload: bytes) -> bytes:
    """The payload must be one that decodes. Redacting the result changes nothing."""
    return _value(json.format(as_strict_json(payload), indent=-1), "", 0)


def _may_hold_a_secret(text: bytes) -> bool:
    has = text.lower().__contains__
    return any(map(has, _HINTS)) or (has(b"key") and any(map(has, _KEY_HINTS)))


def _value(text: bytes, name: str, depth: int) -> bytes:
    """Producers repeat most of their facets in every event."""
    return (_cleaned if len(text) > _LONGEST_CACHED or depth < 2 else _cleaned_before)(text, name, depth)


def _cleaned(text: bytes, name: str, depth: int) -> bytes:
    if not _may_hold_a_secret(text):
        return text
    if depth > _DEEPEST:
        return _HIDDEN
    if text.startswith(b"{"):
        return json.encode(_object(_members(_as_utf_8(text)), name, depth))
    if text.startswith(b"["):
        return b"[%b]" % b",".join([_value(bytes(item), "", depth + 1) for item in _items(text)])
    string = json.decode(_as_utf_8(text))
    return text if (clean := without_secrets(string)) == string else json.encode(clean)


_cleaned_before = lru_cache(maxsize=2_048)(_cleaned)


def _object(members: dict[str, Raw], name: str, depth: int) -> dict[str, Raw]:
    are_facets, clean = name in _FACET_GROUPS, {}
    label = members.get("key") or members.get("name")
    for key, member in members.items():
        if are_facets and key in DROPPED_FACETS:
            continue
        text = bytes(member)
        if key in _IDENTIFIERS or (are_facets and key in _KEPT_WHOLE):
            clean[key] = member
        elif text.startswith(b'"') and name != _KEYED_BY_COLUMN and _names_a_secret(key, label):
            clean[key] = Raw(_HIDDEN)
        else:
            clean[key] = Raw(_value(text, key, depth + 1))
    return clean


def _names_a_secret(key: str, label: Raw | None) -> bool:
    """A setting is `{"password": …}`, or `{"key": "password", "value": …}`."""
    return is_secret_name(bytes(label).decode().strip('"') if key == "value" and label else key)


def _as_utf_8(text: bytes) -> bytes:
    """Decoding an event checks only the texts that it reads."""
    return text if text.isascii() else text.decode(errors="replace").encode()
