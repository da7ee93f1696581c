"""Alarms, which decide when a deadline may be announced as passed."""

from dataclasses import dataclass

from runfold.engine.merging import Stored


class Alarm(Stored):
    deadline: int
    wake_at: int
    """The deadline, or the time at which the alarm was set if that is later."""


@dataclass(frozen=True)
class Clock:
    now: int
    watermark: int | None = None
    """Every event published before this time has been folded and derived. None while that is not known."""

    def set(self, old: Alarm | None, deadline: int) -> Alarm:
        """Return an alarm for this deadline, reusing `old` if its deadline is the same.

        An alarm for a past deadline waits until the watermark reaches the present time, because the event that would
        clear the alarm may still be in the backlog.
        """
        return old if old is not None and old.deadline == deadline else Alarm(deadline, max(deadline, self.now))

    def rings(self, alarm: Alarm | None, deadline: int) -> bool:
        return alarm is not None and alarm.deadline == deadline and self.has_passed(alarm.wake_at)

    def watch(self, deadline: int | None, has_rung: bool, alarm: Alarm | None) -> tuple[bool, Alarm | None]:
        """Return whether to announce the deadline as passed, and the alarm to keep if it is still awaited."""
        if deadline is None:
            return False, None
        passed = deadline <= self.now and (has_rung or self.rings(alarm, deadline))
        return passed, None if passed else self.set(alarm, deadline)

    def has_passed(self, at: int) -> bool:
        return self.watermark is not None and at <= self.watermark
