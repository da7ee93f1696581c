"""Helpers for programs that report to Runfold."""

from runfold.emit.inventories import inventory_events
from runfold.emit.journals import Diverged, JournalRecorder

__all__ = ["Diverged", "JournalRecorder", "inventory_events"]
