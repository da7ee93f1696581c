"""Policies: when a dataset is late, when a run is silent, what a job's runs mean, and which names are one thing."""

from collections import ChainMap
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, StrictBool, StrictInt, field_validator, model_validator

from runfold.config.patterns import DatasetPatternIndex, Pattern, PatternIndex
from runfold.config.same import Joins, SameRule
from runfold.config.severity import Severity
from runfold.config.toml_files import Strict, parse_toml
from runfold.names import digest
from runfold.spellings import usual_spelling
from runfold.times import EPOCH, MICROSECOND, micros, moment, parse_duration

Duration = Annotated[timedelta, BeforeValidator(parse_duration)]


class Level(Strict):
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
    min_rows: StrictInt | None = Field(None, ge=0)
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
    silent_after: Duration | None = None
    upkeep: StrictBool | None = None
    every_period: StrictBool | None = None
    cron: str | None = None
    timezone: ZoneInfo | None = None
    grace: Duration | None = None
    max_duration: Duration | None = None

    def start_deadline(self, started_at: int) -> int | None:
        """By when the run after one that started then must start."""
        if self.cron is None:
            return None
        ticks = CronSim(self.cron, moment(started_at).astimezone(self.timezone or EPOCH.tzinfo))
        grace = timedelta(minutes=10) if self.grace is None else self.grace
        return next(at for at in map(micros, ticks) if at > started_at) + grace // MICROSECOND

    def given(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in self.model_fields_set - Pattern.model_fields.keys()}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.given():
            raise ValueError("give silent_after, upkeep or every_period")
        return self


_NO_JOB_POLICY = JobPolicy.model_construct()


class Policies(Strict):
    dataset: tuple[DatasetPolicy, ...] = ()
    job: tuple[JobPolicy, ...] = ()
    same: tuple[SameRule, ...] = ()

    @model_validator(mode="after")
    def _joins_end(self) -> Self:
        self.job_joins.refuse_loops()
        self.dataset_joins.refuse_loops()
        return self

    @cached_property
    def job_joins(self) -> Joins:
        return Joins({number: (one.job, one.as_) for number, one in enumerate(self.same) if one.job}, str)

    @cached_property
    def dataset_joins(self) -> Joins:
        rules = {number: (one.dataset, one.as_) for number, one in enumerate(self.same) if one.dataset}
        return Joins(rules, usual_spelling)

    @cached_property
    def same_digest(self) -> str:
        return digest(repr(self.same)) if self.same else ""

    @cached_property
    def dataset_index(self) -> PatternIndex:
        return DatasetPatternIndex(self.dataset)

    @cached_property
    def job_index(self) -> PatternIndex:
        return PatternIndex(self.job)

    @cached_property
    def upkeep_digest(self) -> str:
        """Of all that they say about which claims are writes."""
        return digest(repr([policy for policy in self.job if policy.upkeep is not None]))

    @cached_property
    def dataset_patterns_digest(self) -> str:
        return digest(repr([(policy.namespace, policy.name) for policy in self.dataset]))

    @cached_property
    def severity(self) -> Severity:
        return Severity(tuple(level.level for level in policy.levels) for policy in self.dataset)

    def for_dataset(self, names: Iterable[str]) -> DatasetPolicy | None:
        return next((self.dataset[number] for number in self.dataset_index.matching(names)), None)

    def for_job(self, job: str) -> JobPolicy:
        """Each key from the first match that gives it."""
        matching = [self.job[number] for number in self.job_index.matching([job])]
        if len(matching) < 2:
            return matching[0] if matching else _NO_JOB_POLICY
        return _NO_JOB_POLICY.model_copy(update=dict(ChainMap(*(policy.given() for policy in matching))))


@lru_cache(maxsize=4)
def parse_policies(text: str) -> Policies:
    """Read a policy file whole, or refuse it, naming each wrong key."""
    return parse_toml(text, Policies, "the policies")
