"""Claims, and which of them are writes."""

import re
from datetime import UTC, datetime
from functools import cached_property

from tests.oracle.events import dig, latest, lifecycle, named, old_name
from tests.oracle.runs import row_count

SPARK_UPKEEP = re.compile(
    r"\.(create_table|execute_create_(data_source_)?table_command|append_data\.default_cache_iceberg_[^.]*)(\.|$)"
)
FRAMING = {"BEGIN", "COMMIT", "SET", "USE"}
HARMLESS = {"OPTIMIZE", "VACUUM", "ANALYZE", "REINDEX", "GRANT", "REVOKE", "COMMENT", "TRUNCATE", "DROP"}


def statements(sql):
    """Each as a list of words, without those that only stand around others."""
    bare = re.sub(r"'[^']*'|--[^\n]*|/\*.*?\*/", " ", sql.upper(), flags=re.DOTALL)
    found = [re.findall(r"\w+", text) for text in bare.split(";")]
    return [words for words in found if words and words[0] not in FRAMING]


def deletes_every_row(words):
    return words[:2] == ["DELETE", "FROM"] and "WHERE" not in words


def sql_of(world, mention):
    """The SQL of the event that made a mention."""
    events = world.runs[mention.run_id].events if mention.run_id in world.runs else []
    return next((dig(event.facets, "sql", "query") for event in events if event.at == mention.at), None) or ""


def changes_rows(words):
    if deletes_every_row(words):
        return False
    if words[0] == "CREATE":
        return "SELECT" in words
    if words[0] == "ALTER":
        return any(each in " ".join(words) for each in ("ADD PARTITION", "SWAP WITH", "SET SCHEMA", "RENAME TO"))
    return words[0] not in HARMLESS


def day_of(partitions):
    """The latest day among these ids, if each is a date."""
    if partitions and all(re.fullmatch(r"dt=\d{4}-\d\d-\d\d", one) for one in partitions):
        return datetime.fromisoformat(max(partitions).removeprefix("dt=")).replace(tzinfo=UTC)
    return None


def partitions_of(mentions):
    """Those that all its paths name, or else the latest `subset` facet; empty means the whole dataset."""
    if any(paths := {each.path for each in mentions}):
        return set() if None in paths else paths
    holder = next((each for each in reversed(mentions) if "subset" in each.facets), None)
    subset = holder and holder.facets["subset"]
    condition = dig(subset, "outputCondition") or dig(subset, "inputCondition")
    if locations := dig(condition, "locations"):
        rests = [location.partition(holder.name[1].rstrip("/") + "/")[2].strip("/") for location in locations]
        return set(rests) if all(rests) else set()
    return {
        each.get("identifier") or "/".join(f"{key}={value}" for key, value in sorted(each["dimensions"].items()))
        for each in dig(condition, "partitions") or []
    }


def version_of(mentions):
    return dig(latest(mentions, "version"), "datasetVersion")


def all_claims(world):
    """Canonical name -> its claims, oldest first."""
    claims = []
    for run in world.runs.values():
        if run.claims_at:
            claims += [Claim(world, name, run.claims_at, run, mentions) for name, mentions in run.outputs.items()]
            renamed = {world.canonical[old] for mentions in run.outputs.values() if (old := old_name(mentions))}
            claims += [Claim(world, name, run.claims_at, run, []) for name in renamed - run.outputs.keys()]
    for mention in world.mentions:
        if mention.side == "dataset" and (latest([mention], "version") or lifecycle([mention])):
            claims.append(Claim(world, world.canonical[mention.name], mention.at, None, [mention]))
    grouped = {name: [] for name in world.canonical.values()}
    for claim in sorted(claims, key=lambda claim: claim.order):
        grouped[claim.dataset].append(claim)
    return grouped


class Claim:
    def __init__(self, world, dataset, at, run, mentions):
        self.world, self.dataset, self.at, self.run, self.mentions = world, dataset, at, run, mentions
        self.job, self.order = run and run.job, (at, run.id if run else "")
        self.partitions = partitions_of(mentions)
        self.whole = not self.partitions
        self.version, self.says = version_of(mentions), lifecycle(mentions)
        self.inputs = run.inputs if run else {}
        self.sql = run and run.facet("sql", "query")

    @cached_property
    def sources(self):
        """Name -> the partitions of it that were read; none means all."""
        names = set(self.run.pairs.get(self.dataset, self.inputs) if self.run else ())
        return {name: partitions_of(self.inputs.get(name, [])) for name in sorted(names - {self.dataset})}

    @cached_property
    def reason(self):
        """The row that makes it no write, if any."""
        run, policy = self.run, self.job and self.run.world.labels.job_policy(self.job, "upkeep")
        if not self.mentions:
            return "drop by rename"
        if run and any(self.dataset in task.outputs for task in run.tasks):
            return "wrapper"
        failed_queries = [each for each in run.siblings if each.is_query and each.state == "FAILED"] if run else []
        if any(run.is_query and run.encloses(each) and self.dataset in each.outputs for each in failed_queries):
            return "wrapper of a failed query"
        if self.says == "DROP":
            return "drop" if self.whole else "upkeep of partitions"
        if policy is not None:
            return "upkeep by policy" if policy else None
        if run and run.is_spark and SPARK_UPKEEP.search(self.job[1]):
            return "upkeep by producer"
        if self.may_only_set_up:
            return self.upkeep_if_another_loads() or ("upkeep of a table that exists" if self.is_repeat else None)
        if self.sql:
            harmless = statements(self.sql) and not any(map(changes_rows, statements(self.sql)))
            return "upkeep by SQL" if harmless and self.inputs.keys() <= run.outputs.keys() else None
        read = {each.path for each in self.inputs.get(self.dataset, [])}
        if read and None not in read and not self.partitions <= read:
            return None
        if self.inputs.keys() <= {self.dataset} and self.says in ("ALTER", "TRUNCATE"):
            return "upkeep by facet"
        if self.inputs.keys() == {self.dataset}:
            return self.upkeep_if_another_loads()
        return None

    @property
    def may_only_set_up(self):
        said = " ".join(map(" ".join, statements(self.sql or "")))
        is_conditional = re.match(r"CREATE TABLE (IF NOT EXISTS .* AS SELECT|.* WITH NO DATA$)", said)
        return bool(is_conditional) and "INSERT" not in said and not row_count(self.mentions)

    @property
    def is_repeat(self):
        """An earlier claim set the table up, and nothing ever empties it."""
        claims = self.world.claims[self.dataset]
        if not self.whole or any(each.empties for each in claims if not each.may_only_set_up):
            return False
        earlier = [each for each in claims if each.order < self.order and each.whole and each.may_only_set_up]
        return any(each.reason is None for each in earlier)

    def upkeep_if_another_loads(self):
        others = [each for each in self.world.claims[self.dataset] if each.job != self.job and each.sources]
        return "upkeep by shape" if any(not each.may_only_set_up and each.kind == "write" for each in others) else None

    @property
    def kind(self):
        return (self.reason or "write").split()[0]

    @property
    def empties(self):
        said = statements(self.sql or "")
        by_sql = any(words[0] == "TRUNCATE" or words[:2] == ["DROP", "TABLE"] for words in said)
        by_sql = (by_sql or any(map(deletes_every_row, said))) and not any(map(changes_rows, said))
        truncates = self.says == "TRUNCATE" or by_sql
        return self.kind == "drop" or (self.kind == "upkeep" and truncates and self.whole)

    @property
    def only_deletes(self):
        if self.job and self.world.labels.job_policy(self.job, "upkeep") is False:
            return False
        scripts = [statements(sql_of(self.world, mention)) for mention in self.mentions]
        return all({words[0] for words in said if changes_rows(words)} == {"DELETE"} for said in scripts)

    @property
    def period(self):
        period = self.run and (self.run.period or day_of(self.partitions))
        return period and min(period, self.at)

    @property
    def is_backfill(self):
        earlier = [each for each in self.world.writes[self.dataset] if each.job == self.job and each.order < self.order]
        return bool(self.period) and any(each.period and self.period < each.period for each in earlier)

    @property
    def code_changed(self):
        versions = (self.run.code_version, self.world.jobs[self.job].code_version) if self.run else (None, None)
        return None not in versions and versions[0] != versions[1]

    @property
    def partial(self):
        from tests.oracle.failures import was_redone

        siblings = self.run.same_job_siblings if self.run else []
        return any(run.failed and self.dataset in run.outputs and not was_redone(run) for run in siblings)

    @property
    def row_count(self):
        return row_count(self.mentions)

    def view(self):
        return {
            "at": self.at,
            "run_id": self.run and self.run.id,
            "job": named(self.job),
            "row_count": self.row_count,
            "version": self.version,
            "partial": self.partial,
        }
