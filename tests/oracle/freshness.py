"""What a dataset or a partition holds, and what has changed since."""

from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from tests.oracle.events import materialized
from tests.oracle.writes import partitions_of, version_of


class Cause(NamedTuple):
    job: tuple
    input: tuple | None
    partition: str | None
    at: object


def partition_ids(world, name):
    return sorted({id_ for mention in world.mentions_of[name] for id_ in partitions_of([mention])})


def is_view(world, name):
    said = []
    for mention in world.mentions_of[name]:
        if "dbt_model" in mention.facets:
            said.append(materialized([mention]) == "view")
        elif declared := mention.facets.get("datasetType"):
            view = declared.get("datasetType") == "VIEW" and declared.get("subType") != "MATERIALIZED"
            said += [view] if view or mention.side != "inputs" else []
    return said[-1:] == [True]


def beside(write, other):
    """Whether sibling runs made the two writes."""
    runs = [write.run, other.run]
    return all(run and not run.streaming for run in runs) and write.run in other.run.siblings


def deliveries(writes):
    """The writes that did more than delete, and that follow no such write by their job for a later period."""
    loads = [write for write in writes if not write.only_deletes]
    dated = [write for write in loads if write.period]
    backfills = [
        write
        for index, write in enumerate(dated)
        if any(each.job == write.job and each.period > write.period for each in dated[:index])
    ]
    return [write for write in loads if write not in backfills]


def read_by(write, source):
    """The holdings that a write read of one source."""
    return [write.world.holding(source, each) for each in sorted(write.sources[source]) or [None]]


def shown_by(holding, through=()):
    """The holdings whose data a reader gets. A view has none of its own, unless nothing under it was written."""
    world, write = holding.world, holding.world.holding(holding.dataset).last
    written = [name for name in write.sources if world.writes[name]] if write and holding.is_view else []
    if not written:
        return [holding]
    through = {*through, holding.dataset}
    under = [each for name in written if name not in through for each in read_by(write, name)]
    return [each for source in under for each in shown_by(source, through)]


def changed_at(write, source):
    """When a source was written, if it has changed for this write."""
    run = write.run
    if run.streaming and run.own_outcome == "running":
        return None
    times = [new_data_at(write, source), *(redefined_at(run, view) for view in views_under(write.world, source))]
    return max(filter(None, times), default=None)


def views_under(world, name, through=()):
    """The dataset if it is a view that was written, and likewise the views that it reads."""
    holding = world.holding(name)
    if name in through or not (holding.is_view and holding.last):
        return []
    return [holding, *(view for each in holding.last.sources for view in views_under(world, each, {*through, name}))]


def redefined_at(run, view):
    """When a view was last written, if its SQL, or else its code, is not what it was when the run read it."""
    earlier = [write for write in view.writes if write.at <= (run.restarted_at or run.started_at or run.end)]
    both = [*earlier[-1:], view.last]
    if not earlier or view.last.run in run.line or not all(write.run and not write.run.streaming for write in both):
        return None
    for old, new in ([write.sql for write in both], [write.run.code_version for write in both]):
        if old and new:
            return view.last.at if old != new else None
    return None


def new_data_at(write, source):
    run = write.run
    through_view = write.world.holding(source).is_view

    def counts(other):
        shared = source in run.outputs and source in other.inputs and not through_view
        tidies_up = beside(other, write) and (other.only_deletes or other.sources.keys() & run.outputs.keys())
        return other.run not in run.line and not shared and not tidies_up

    holdings = read_by(write, source)
    shown = [each for holding in holdings for each in shown_by(holding)] or holdings
    writes = [each for holding in shown for each in holding.writes]
    last = max(filter(counts, writes), key=lambda each: each.order, default=None)
    version = None if through_view else version_of(run.inputs.get(source, []))
    if not last or (version and version == last.version):
        return None
    outdated = version and any(each.version == version and each.order < last.order for each in writes)
    return last.at if outdated or last.at > (run.restarted_at or run.started_at or run.end) else None


def has_delivery(write, source):
    """Whether a source got current rows from another workflow after this write read all of it."""
    holdings, run = read_by(write, source), write.run
    shown = [each for holding in holdings for each in shown_by(holding)] or holdings
    return any(
        other.at > (run.restarted_at or run.started_at or run.end) and other.run is not run and not beside(other, write)
        for each in shown
        if each.partition is None
        for other in each.deliveries
    )


def upstream(world, dataset, holdings):
    """The holdings of other datasets that the walk reaches, from those that a write of `dataset` read."""
    # Each goes with the dataset that its chain of named partitions began at, and may not return to.
    reached, queue = set(), [(each, dataset) for each in holdings]
    while queue:
        holding, origin = queue.pop()
        step = (holding, holding.dataset if holding.partition is None else origin)
        if holding.dataset != origin and step not in reached:
            reached.add(step)
            queue += [(each, step[1]) for each in holding.just_upstream]
    return [holding for holding, _ in reached if holding.dataset != dataset]


class Holding:
    """A dataset, or one partition of it."""

    def __init__(self, world, dataset, partition):
        self.world, self.dataset, self.partition = world, dataset, partition
        self.writes = [
            each for each in world.writes[dataset] if partition is None or each.whole or partition in each.partitions
        ]
        self.last = self.writes[-1] if self.writes else None
        self.is_view = is_view(world, dataset)

    @cached_property
    def candidates(self):
        """Each job's last write, with its siblings', and the delivery that a backfill or a DELETE left in place."""
        lasts = {write.job: write for write in self.writes}
        delivered = {write.job: write for write in deliveries(self.writes)} if self.partition is None else {}

        def stays(write, last):
            redone = not write.whole and not last.only_deletes and write.partitions <= last.partitions
            return write is last or beside(write, last) or (write is delivered.get(write.job) and not redone)

        return [write for write in self.writes if stays(write, lasts[write.job])]

    def fall(self, write):
        """Why a write no longer stands, if it does not."""
        if write is self.last:
            return None
        between = [each for each in self.world.claims[self.dataset] if write.order < each.order <= self.last.order]
        later = [each for each in between if each.kind == "write"]
        overwritten = {id_ for each in later if each.says == "OVERWRITE" for id_ in each.partitions}

        def replaces(other):
            wraps = other.run and write.run in other.run.siblings and other.run.encloses(write.run)
            return other.says in ("CREATE", "RENAME") and other.whole and not wraps

        rows = {
            "dropped": any(each.kind == "drop" for each in between),
            "replaced": any(map(replaces, later)),
            "overwritten": self.partition in overwritten or (not write.whole and write.partitions <= overwritten),
            "job gone": write.job and not self.world.jobs[write.job].current,
            "too old": self.last.at - write.at > timedelta(days=35),
        }
        return next((reason for reason, fits in rows.items() if fits), None)

    @cached_property
    def standing(self):
        return [write for write in self.candidates if not self.fall(write)]

    @cached_property
    def deliveries(self):
        return deliveries(self.standing)

    def kept_sources(self, write):
        """Those that no later standing delivery took over."""

        def takes_over(later, name):
            wanted, read = write.sources[name], later.sources.get(name)
            if read is None or (later.job == write.job and later.run.map_index != write.run.map_index):
                return False
            return not read or (wanted and wanted <= read)

        later = [each for each in self.deliveries if each.order > write.order]
        return [name for name in write.sources if not any(takes_over(each, name) for each in later)]

    def moved(self, write):
        """Source -> when it changed."""
        sources = [] if self.is_view else self.kept_sources(write)
        later = [each for each in self.standing if each.job == write.job and each.order > write.order]
        backfills = [each for each in later if not each.only_deletes and each not in self.deliveries]
        if any(each.run.map_index == write.run.map_index for each in backfills):
            sources = [name for name in sources if has_delivery(write, name)]
        return {name: at for name in sources if (at := changed_at(write, name))}

    @cached_property
    def stale_partitions(self):
        """Partition -> why."""
        found = {}
        for id_ in partition_ids(self.world, self.dataset) if self.partition is None else []:
            holding = self.world.holding(self.dataset, id_)
            for write in holding.standing:
                for name, at in holding.moved(write).items():
                    if id_ in write.partitions and write.sources[name]:
                        found.setdefault(id_, []).append(Cause(self.world.jobs[write.job].present_name, name, id_, at))
        return found

    @cached_property
    def data_causes(self):
        """For each cause, the details that it may show."""
        latest = {
            name: Cause(self.world.jobs[write.job].present_name, name, self.partition, at)
            for write in self.standing
            for name, at in self.moved(write).items()
        }
        return [[latest[name]] for name in sorted(latest)] + list(self.stale_partitions.values())

    @cached_property
    def code_causes(self):
        changed = {write.job for write in self.standing if write.code_changed}
        return [[Cause(job, None, self.partition, self.world.jobs[job].code_at)] for job in sorted(changed)]

    @cached_property
    def just_upstream(self):
        return [each for write in self.standing for name in write.sources for each in read_by(write, name)]

    def inherited(self, kind):
        """Each dataset upstream shows its own first cause, or with none that of a partition."""
        world, found = self.world, []
        others = upstream(world, self.dataset, self.just_upstream)
        for name in sorted({each.dataset for each in others if getattr(each, kind)}):
            parts = (world.holding(name, id_) for id_ in [None, *partition_ids(world, name)])
            first = next(getattr(part, kind)[0] for part in parts if getattr(part, kind))
            found.append([(name, cause) for cause in first])
        return found

    @cached_property
    def causes(self):
        """Change -> for each cause, the (name, details) that it may show."""
        causes = {
            "code_changed": [[(cause.job, cause) for cause in each] for each in self.code_causes],
            "upstream_behind": self.inherited("data_causes"),
            "upstream_code_changed": self.inherited("code_causes"),
            "upstream_data_changed": [[(cause.input, cause) for cause in each] for each in self.data_causes],
        }
        return {change: found for change, found in causes.items() if found}
