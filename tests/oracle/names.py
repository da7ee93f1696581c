"""Spellings, partition paths and `[[same]]` rules."""

import re

from tests.oracle.policies import RULES

STORES = {"s3a": "s3", "s3n": "s3", "postgresql": "postgres"}


def usual(name):
    scheme, is_url, rest = name[0].partition("://")
    if not is_url:
        return name
    scheme, rest = STORES.get(scheme.lower(), scheme.lower()), rest.lower().rstrip("/")
    if scheme == "postgres" and ":" not in rest:
        rest += ":5432"
    return f"{scheme}://{rest}", name[1].strip("/") if scheme in ("s3", "abfss") else name[1]


def cut_path(name):
    """The dataset, and the partition or None."""
    found = usual(name)[0].startswith("s3://") and re.fullmatch(r"(.+?)/(\w+=\w+(?:/\w+=\w+)*)/?", name[1])
    return ((name[0], found[1]), found[2]) if found else (name, None)


def rewritten(text, pattern, target):
    found = re.fullmatch("(.*?)".join(map(re.escape, pattern.split("*"))), text, re.DOTALL)
    if not found or target is None:
        return found and text
    taken = iter(found.groups())
    return re.sub(r"\*", lambda _: next(taken), target)


def led_to(kind, name):
    for rule in RULES["same"]:
        if kind in rule:
            parts = zip(name, ("namespace", "name"), strict=True)
            new = tuple(rewritten(text, rule[kind].get(part, "*"), rule["as"].get(part)) for text, part in parts)
            if None not in new:
                return led_to(kind, new)
    return name
