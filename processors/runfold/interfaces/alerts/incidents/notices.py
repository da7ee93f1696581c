"""What a destination has yet to be told."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel

from runfold.interfaces.alerts.config import Rule
from runfold.interfaces.alerts.incidents.endings import Ending
from runfold.interfaces.alerts.incidents.lookout import Outlook
from runfold.names import digest
from runfold.times import moment
from runfold.views import Incident

Event = Literal["opened", "escalated", "resolved", "closed", "moved"]
"""Nothing is sent for `moved`: the same incident has another id."""


class Told(BaseModel):
    incident: Incident
    level: str | None
    """The worst that was told."""
    at: datetime
    arrived: bool
    """False from just before the opening is sent. It may have arrived all the same, so the ending is sent too."""


class Notice(NamedTuple):
    key: str
    event: Event
    told: Told
    """As the ledger has it afterwards, or before an ending."""
    ending: Ending | None = None

    @property
    def id(self) -> str:
        level = self.told.level if self.event == "escalated" else ""
        return f"{self.key}-{digest(f'{self.told.at.timestamp()} {self.event} {level}', 6)}"


def notices(
    rule: Rule, ledger: Mapping[str, Told], outlook: Outlook, endings: Mapping[str, Ending | None]
) -> Iterator[Notice]:
    """Once it is told, an incident is followed to its end whether or not the rule still selects it."""
    severity = outlook.policies.severity
    for key, incident in outlook.incidents.items():
        if key in outlook.recovering:
            continue
        told = ledger.get(key)
        if told is None or not told.arrived:
            if rule.selects(incident, severity):
                at = told.at if told else moment(outlook.progress.now)
                yield Notice(key, "opened", Told(incident=incident, level=incident.level, at=at, arrived=False))
        elif severity(incident.level) > severity(told.level):
            yield Notice(key, "escalated", told.model_copy(update={"incident": incident, "level": incident.level}))
        elif incident.id != told.incident.id:
            yield Notice(key, "moved", told.model_copy(update={"incident": incident}))
    yield from (Notice(key, ending.event, ledger[key], ending) for key, ending in endings.items() if ending)
