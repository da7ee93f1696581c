"""The kinds of incident. The public models import this module, so it imports nothing of the stage."""

from typing import Literal

IncidentKind = Literal["failed", "silent", "missed", "slow", "late", "quality", "diverged"]

ON_DATASETS = ("late", "quality")
"""The kinds whose subject is a dataset."""
