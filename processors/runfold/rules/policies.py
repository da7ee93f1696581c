"""Policies: when a dataset is late, and when a run is silent."""

import tomllib
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from runfold.errors import InvalidInput
from runfold.rules.names import matches_wildcard, split
from runfold.rules.times import EPOCH, MICROSECOND, micros, moment, parse_duration

Duration = Annotated[timedelta, BeforeValidator(parse_duration)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Pattern(_Strict):
    namespace: str = "*"
    name: str = "*"

    def matches(self, ref: str) -> bool:
        namespace, name = split(ref)
        return matches_wildcard(namespace, self.namespace) and matches_wildcard(name, self.name)


class Level(_Strict):
    after: Duration
    level: str = Field(min_length=1)
    message: str | None = None

    @field_validator("level")
    @classmethod
    def _not_reserved(cls, level: str) -> str:
        if level in ("ok", "unknown", "any"):
            raise ValueError("ok, unknown and any have a meaning of their own; choose another name")
        return level


class DatasetPolicy(Pattern):
    max_age: Duration | None = None
    cron: str | None = None
    timezone: ZoneInfo | None = None
    levels: tuple[Level, ...] = Field(
        default_factory=lambda: (Level(after=timedelta(0), level="critical"),), min_length=1
    )

    @field_validator("cron")
    @classmethod
    def _ticks(cls, cron: str) -> str:
        try:
            next(CronSim(cron, EPOCH))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f'expected a schedule such as "0 6 * * *" ({str(error) or "it never ticks"})') from error
        return cron

    @field_validator("levels")
    @classmethod
    def _rise(cls, levels: tuple[Level, ...]) -> tuple[Level, ...]:
        if any(earlier.after >= following.after for earlier, following in pairwise(levels)):
            raise ValueError("each level's `after` must be longer than the one before")
        if len({level.level for level in levels}) < len(levels):
            raise ValueError("each `level` must have a name of its own")
        return levels

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if (self.max_age is None) == (self.cron is None):
            raise ValueError("give either max_age or cron")
        if self.timezone is not None and self.cron is None:
            raise ValueError("timezone goes with cron")
        return self

    def due_after(self, written_at: int) -> int:
        if self.max_age is not None:
            return written_at + self.max_age // MICROSECOND
        ticks = CronSim(self.cron or "", moment(written_at).astimezone(self.timezone or EPOCH.tzinfo))
        # In the hour that autumn repeats, the next tick by the wall clock may already be past.
        return next(at for at in map(micros, ticks) if at > written_at)


class JobPolicy(Pattern):
    silent_after: Duration


class Policies(_Strict):
    dataset: tuple[DatasetPolicy, ...] = ()
    job: tuple[JobPolicy, ...] = ()

    def for_dataset(self, names: Iterable[str]) -> DatasetPolicy | None:
        return next((policy for policy in self.dataset if any(map(policy.matches, names))), None)

    def for_job(self, job: str) -> JobPolicy | None:
        return next((policy for policy in self.job if policy.matches(job)), None)


@lru_cache(maxsize=4)
def parse_policies(text: str) -> Policies:
    """Read a policy file whole, or refuse it, naming each wrong key."""
    try:
        return Policies.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"the policies are not valid TOML: {error}") from error
    except ValidationError as error:
        problems = (
            f"{_key(problem['loc'])}: {_WORDING.get(problem['type'], problem['msg'].removeprefix('Value error, '))}"
            for problem in error.errors()
        )
        raise InvalidInput("the policies were refused: " + "; ".join(problems)) from error


_WORDING = {
    "extra_forbidden": "unknown key",
    "missing": "is missing",
    "tuple_type": "expected a list, such as [[dataset]] with double brackets",
    "too_short": "needs at least one valid entry",
}


def _key(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
