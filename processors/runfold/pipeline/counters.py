"""Counts of what this process has done since it started."""

import threading
from collections import Counter

totals: Counter[str] = Counter()
_adding = threading.Lock()


def add(events: int, rejects: int, conflicts: int = 0) -> None:
    with _adding:
        totals.update(events=events, rejects=rejects, conflicts=conflicts)
