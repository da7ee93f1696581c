"""Owners and tags, and the policies that they select."""

from fnmatch import fnmatchcase
from functools import cache

from tests.oracle.events import dig, latest, owners
from tests.oracle.names import usual
from tests.oracle.policies import RULES, fits

SCHEDULES = ("max_age", "cron", "ready_by")


def tags(holders):
    found = dig(latest(holders, "tags_of_subject"), "tags") or []
    plain = [tag["key"] for tag in found if tag["value"] in ("true", tag["key"]) and not tag.get("field")]
    paired = [tag for tag in found if tag["value"] not in ("true", tag["key"]) and not tag.get("field")]
    return {*plain, *(f"{tag['key']}:{tag['value']}" for tag in paired)}


def selects(rule, labels):
    asked = [(rule[key], labels[key + "s"]) for key in ("owner", "tag") if key in rule]
    return all(any(fnmatchcase(label, wanted) for label in found) for wanted, found in asked)


class Labels:
    def __init__(self, world):
        self.world, self.of_job = world, cache(self.of_job)

    def line(self, job):
        """The job, and those of the runs that its newest run is a task of."""
        newest = max(self.world.runs_of.get(job, []), key=lambda run: (run.first_seen_at, run.id), default=None)
        return list(dict.fromkeys([job, *(run.job for run in (newest.workflow_line if newest else []))]))

    def of_job(self, job):
        line = self.line(job)
        events = [[event for event in self.world.events if event.job == each] for each in line]
        tags_from = [set().union(*map(tags, events[height:])) for height in range(len(line))]
        by_policy = [
            rule["owners"]
            for rule in RULES["job"]
            for each, its_tags in zip(line, tags_from, strict=True)
            if "owners" in rule and fits(rule, each) and selects(rule, {"tags": its_tags})
        ]
        return {"owners": next(filter(None, [*map(owners, events), *by_policy]), []), "tags": sorted(tags_from[0])}

    def job_rule(self, job, key):
        giving = [rule for rule in RULES["job"] if key in rule and fits(rule, job)]
        return next((rule for rule in giving if selects(rule, self.of_job(job))), {})

    def job_policy(self, job, key):
        return self.job_rule(job, key).get(key)

    def naming(self, dataset):
        names = [raw for raw, canonical in self.world.canonical.items() if canonical == dataset]
        return [rule for rule in RULES["dataset"] if any(fits(rule, name) for name in [*names, *map(usual, names)])]

    def of_dataset(self, dataset):
        mentions, written = self.world.mentions_of[dataset], self.world.holding(dataset).standing
        writer = max((write for write in written if write.job), key=lambda write: write.order, default=None)
        inherited = self.of_job(writer.job) if writer else {"owners": [], "tags": []}
        its_tags = sorted({*tags(mentions), *inherited["tags"]})
        giving = [rule for rule in self.naming(dataset) if "owners" in rule and selects(rule, {"tags": its_tags})]
        return {
            "owners": owners(mentions) or (giving[0]["owners"] if giving else inherited["owners"]),
            "tags": its_tags,
        }

    def dataset_policy(self, dataset):
        scheduling = [rule for rule in self.naming(dataset) if rule.keys() & SCHEDULES]
        return next((rule for rule in scheduling if selects(rule, self.of_dataset(dataset))), None)
