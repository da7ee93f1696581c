"""The alert rules file."""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, NamedTuple, Self
from zlib import crc32

from apprise import Apprise
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StrictInt, field_validator, model_validator

from runfold.client.addresses import http_address
from runfold.config.policies import Duration
from runfold.config.selectors import Labels
from runfold.config.severity import Severity
from runfold.config.toml_files import Strict, parse_toml, read_config
from runfold.interfaces.alerts.pagers import pager_for
from runfold.names import matches_wildcard
from runfold.queries.feed.states import unknown_state
from runfold.tokens import NOTIFY_PREFIX
from runfold.views import (
    ChangeFilter,
    ChangeType,
    Incident,
    IncidentKind,
    Name,
    Subject,
)

_SHORTEST_KEY_BYTES = 24


def subject_of(dataset: Name) -> Subject:
    return Subject(namespace=dataset.namespace, name=dataset.name)


def _variable(reference: re.Match[str]) -> str:
    if not (value := os.environ.get(reference[1], "").strip()):
        raise ValueError(f"the environment variable {reference[1]} is not set")
    return value


def _expanded(value: object) -> object:
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise ValueError("a name has 1 to 64 letters, digits, dashes and underscores")
    return name


def _link(address: str) -> str:
    if (url := http_address(address)) is None:
        raise ValueError("expected an http:// or https:// address")
    return str(url)


def _http_address(address: SecretStr) -> SecretStr:
    _link(address.get_secret_value())
    return address


def _some_time(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than 0s")
    return duration


Link = Annotated[str, BeforeValidator(_expanded), AfterValidator(_link)]
Secret = Annotated[SecretStr, BeforeValidator(_expanded)]
HttpAddress = Annotated[Secret, AfterValidator(_http_address)]
Label = Annotated[str, AfterValidator(_plain_name)]
Interval = Annotated[Duration, AfterValidator(_some_time)]
OneOrMany = BeforeValidator(_listed)


class Destination(Strict):
    webhook: HttpAddress | None = None
    secret: Secret | None = None
    apprise: Secret | None = None
    endpoint: HttpAddress | None = None
    """Another address for the API of the pager that `apprise` names."""
    alertmanager: HttpAddress | None = None

    @property
    def is_pager(self) -> bool:
        """Whether the destination keeps one alert for each incident, and so must not be sent digests."""
        service = Apprise.instantiate(self.apprise.get_secret_value()) if self.apprise else None
        return self.alertmanager is not None or (service is not None and pager_for(service) is not None)

    @field_validator("secret")
    @classmethod
    def _is_key(cls, secret: SecretStr) -> SecretStr:
        try:
            key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_").rstrip("=") + "==")
        except ValueError:
            key = b""
        if len(key) < _SHORTEST_KEY_BYTES:
            raise ValueError(f"expected {_SHORTEST_KEY_BYTES} or more bytes in base64: try `openssl rand -base64 32`")
        return secret

    @field_validator("apprise")
    @classmethod
    def _is_service(cls, apprise: SecretStr) -> SecretStr:
        if Apprise.instantiate(apprise.get_secret_value()) is None:
            raise ValueError(
                "expected one Apprise URL, such as slack://… or mailtos://…. "
                "For your own endpoint, use json://HOST/PATH, or `webhook` in place of `apprise`"
            )
        return apprise

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.webhook, self.apprise, self.alertmanager].count(None) != 2:
            raise ValueError("give one of webhook, apprise and alertmanager")
        if self.endpoint and not (self.apprise and self.is_pager):
            raise ValueError("endpoint goes only with the Apprise URL of a pager, such as pagerduty://…")
        if self.webhook and self.secret is None:
            raise ValueError("a webhook needs a `secret` to sign its requests: make one with `openssl rand -base64 32`")
        if self.secret and self.webhook is None:
            raise ValueError("only a webhook takes a `secret`")
        return self


class Unacknowledged(Strict):
    """Who else hears of an incident that nobody has acknowledged."""

    after: Duration
    to: Annotated[list[str], OneOrMany] = Field(min_length=1)


class Rule(ChangeFilter, Strict):
    to: Annotated[list[str], OneOrMany] = Field(min_length=1)
    type: Annotated[list[ChangeType], OneOrMany] = Field(default_factory=list)
    state: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    include_retries: bool = False
    owner: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    tag: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    kind: Annotated[list[IncidentKind], OneOrMany] = Field(default_factory=list)
    level: str | None = Field(None, min_length=1)
    include_held_up: bool = False
    repeat: Interval | None = None
    unacknowledged: Unacknowledged | None = None
    mention: str | None = Field(None, min_length=1, max_length=200)
    runbook: Link | None = None

    @property
    def destinations(self) -> list[str]:
        return list(dict.fromkeys([*self.to, *(self.unacknowledged.to if self.unacknowledged else ())]))

    def delay_for(self, destination: str) -> timedelta | None:
        """Return how long an incident must go unacknowledged before a destination hears of it, if it must."""
        return self.unacknowledged.after if self.unacknowledged and destination not in self.to else None

    @property
    def follows_incidents(self) -> bool:
        """Whether the rule alerts on incidents. A rule with `type`, `state` or `include_retries` alerts on changes."""
        return not (self.type or self.state or self.include_retries)

    def selects_labels(self, owners: Sequence[str], tags: Sequence[str]) -> bool:
        return all(
            not patterns or any(matches_wildcard(label, pattern) for label in labels for pattern in patterns)
            for patterns, labels in ((self.owner, owners), (self.tag, tags))
        )

    def selects(self, incident: Incident, severity: Severity, held_up: Iterable[Labels]) -> bool:
        """Say whether the rule selects an incident. `held_up` has the labels of the datasets that it holds up."""
        labels = [Labels(tuple(incident.owners), tuple(incident.tags)), *(held_up if self.include_held_up else ())]
        is_about_it = incident.subject.fits(self.namespace, self.name) and any(
            self.selects_labels(one.owners, one.tags) for one in labels
        )
        puts_at_risk = any(
            subject_of(one).fits(self.namespace, self.name) and self.selects_labels(one.owners, one.tags)
            for one in incident.at_risk
        )
        kinds = {incident.kind, *(["at_risk"] if puts_at_risk else [])}
        return (
            (not self.kind or not kinds.isdisjoint(self.kind))
            and severity(incident.level) >= severity(self.level)
            and (is_about_it or puts_at_risk)
        )

    @model_validator(mode="after")
    def _follows_one_thing(self) -> Self:
        if (self.kind or self.level) and not self.follows_incidents:
            raise ValueError("kind and level select incidents, so they do not go with type, state or include_retries")
        if (self.include_held_up or self.repeat or self.unacknowledged) and not self.follows_incidents:
            raise ValueError("include_held_up, repeat and unacknowledged do not go with type, state or include_retries")
        if self.unacknowledged and not set(self.to).isdisjoint(self.unacknowledged.to):
            raise ValueError("unacknowledged.to must name other destinations than to; to remind these, use repeat")
        return self

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        """Refuse an unknown state, since a misspelt state would keep the rule quiet for ever."""
        if doubt := unknown_state(self):
            raise ValueError(doubt)
        return self


class DeadMansSwitch(Strict):
    url: HttpAddress
    every: Interval = timedelta(minutes=1)


class Route(NamedTuple):
    """A rule and one of its destinations, by their names."""

    rule: str
    destination: str

    @property
    def name(self) -> str:
        """The name under which this route subscribes to the change feed."""
        return f"{NOTIFY_PREFIX}{self.rule}:{self.destination}"


class AlertRules(Strict):
    wait: Duration = timedelta(seconds=30)
    recovery: Duration = timedelta(hours=1)
    digest_above: StrictInt = Field(5, ge=1)
    page_url: Link | None = None
    """Where people open Runfold's page."""
    destination: dict[Label, Destination] = Field(min_length=1)
    rule: dict[Label, Rule] = Field(min_length=1)
    dead_mans_switch: DeadMansSwitch | None = None

    def routes(self) -> list[Route]:
        return [Route(name, to) for name, rule in self.rule.items() for to in rule.destinations]

    def digest_of(self, route: Route) -> str:
        """Return a checksum of what a route sends and where to. It is too short to give the address away."""
        destination = self.destination[route.destination]
        address = destination.webhook or destination.apprise or destination.alertmanager
        assert address is not None
        return f"{crc32((self.rule[route.rule].model_dump_json() + address.get_secret_value()).encode()):08x}"

    @model_validator(mode="after")
    def _destinations_exist(self) -> Self:
        for name, rule in self.rule.items():
            if not self.destination.keys() >= set(rule.destinations):
                raise ValueError(f"rule.{name}.to: expected names of destinations ({', '.join(self.destination)})")
        return self


def read_rules(path: Path) -> AlertRules:
    return parse_toml(read_config(path), AlertRules, f"the rules in {path}")
