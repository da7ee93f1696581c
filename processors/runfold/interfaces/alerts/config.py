"""The alert rules file."""

import base64
import os
import re
from pathlib import Path
from typing import Annotated, Self, get_args

import httpx
from apprise import Apprise
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from runfold.config.toml_files import Strict, parse_toml, read_config
from runfold.views import ChangeFilter, ChangeType, DatasetChange, RunOutcome, RunState, Verdict

_SHORTEST_KEY_BYTES = 24
_USUAL_LEVELS = ("ok", "unknown", "info", "warning", "critical")
_SILENCES = ("true", "false")  # `run.silent` announces these, and no outcome is announced as `silent`.
_OUTCOMES = [one for one in get_args(RunOutcome) if one != "silent" and one.upper() not in get_args(RunState)]
_STATES = (*get_args(RunState), *_OUTCOMES, *_SILENCES, *get_args(Verdict), *get_args(DatasetChange), *_USUAL_LEVELS)
_TYPES_WITH_OWN_WORDS = {"dataset.late", "dataset.quality", "job.version"}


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


Secret = Annotated[SecretStr, BeforeValidator(_expanded)]
Label = Annotated[str, AfterValidator(_plain_name)]
OneOrMany = BeforeValidator(_listed)


class Destination(Strict):
    webhook: Secret | None = None
    secret: Secret | None = None
    apprise: Secret | None = None

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, webhook: SecretStr) -> SecretStr:
        try:
            url = httpx.URL(webhook.get_secret_value())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("expected an http:// or https:// address")
        return webhook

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
            raise ValueError("expected one Apprise URL, such as slack://… or mailtos://…")
        return apprise

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.webhook is None) == (self.apprise is None):
            raise ValueError("give either webhook or apprise")
        if (self.webhook is None) != (self.secret is None):
            raise ValueError("a webhook, and only a webhook, needs a secret")
        return self


class Rule(ChangeFilter, Strict):
    to: Annotated[list[str], OneOrMany] = Field(min_length=1)
    type: Annotated[list[ChangeType], OneOrMany] = Field(default_factory=list)
    state: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    include_retries: bool = False

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        """A misspelt state would keep the rule quiet for ever."""
        unknown = set(map(str.casefold, self.state)) - set(map(str.casefold, _STATES))
        if unknown and _TYPES_WITH_OWN_WORDS.isdisjoint(self.type):
            raise ValueError(
                f"each state must be one of {', '.join(_STATES)}; for your own level or assertion, give its type"
            )
        return self


class AlertRules(Strict):
    destination: dict[Label, Destination] = Field(min_length=1)
    rule: dict[Label, Rule] = Field(min_length=1)

    @model_validator(mode="after")
    def _destinations_exist(self) -> Self:
        for name, rule in self.rule.items():
            if not self.destination.keys() >= set(rule.to):
                raise ValueError(f"rule.{name}.to: expected names of destinations ({', '.join(self.destination)})")
        return self


def read_rules(path: Path) -> AlertRules:
    return parse_toml(read_config(path), AlertRules, f"the rules in {path}")
