"""Mutes."""

from datetime import datetime

from runfold.engine.models import View
from runfold.queries.feed.models import Subject


class Mute(View):
    namespace: str
    """`*` stands for any text, here and in `name`."""
    name: str
    until: datetime
    reason: str | None
    made_at: datetime

    def covers(self, subject: Subject) -> bool:
        return subject.fits(None if self.namespace == "*" else self.namespace, self.name)


class Mutes(View):
    items: list[Mute]
    """Those in force, the first to end first."""
