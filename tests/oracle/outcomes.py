"""What a person should take from a run's events."""

from datetime import timedelta
from functools import cached_property
from itertools import pairwise

from tests.oracle.events import dig, is_streaming
from tests.oracle.policies import duration
from tests.oracle.quality import assertions_in, is_serious

COVERING = ("retrying", "retried", "overridden")


def reported_at(event):
    """A DAG run's COMPLETE corrects a FAIL of the same instant."""
    return event.at + timedelta(microseconds=event.type == "COMPLETE")


class Outcomes:
    """The half of a Run that judges."""

    @property
    def is_task(self):
        return bool(self.parent_id) and not self.is_dag

    @property
    def caller(self):
        """The run whose task it is, unless that was discarded."""
        return None if self.is_dag else self.parent

    @cached_property
    def restarted_at(self):
        """When it was started again, if it then completed."""
        failure, completion = self.last("FAIL", "ABORT"), self.last("COMPLETE")
        if self.is_spark or not failure or not completion:
            return None
        starts = [event.at for event in self.events if event.type == "START"] + [
            self.streaming and self.last("RUNNING")
        ]
        restart = next((at for at in starts if at and failure < at <= completion), None)
        return restart or (self.first_seen_at if self.is_dag and self.marked else None)

    @property
    def marked(self):
        """Airflow sent a COMPLETE that is no earlier than its FAIL, as when someone marks it a success."""
        failure, completion = self.last("FAIL"), self.last("COMPLETE")
        can_be = self.integration == "AIRFLOW" and self.facet("jobType", "jobType") in ("DAG", "TASK")
        return can_be and bool(failure and completion) and completion >= failure

    @property
    def long_lived(self):
        return self.streaming and not self.is_query

    @property
    def troubled_since(self):
        return (self.ended_at or self.updated_at) if self.long_lived else self.first_seen_at

    @cached_property
    def beats(self):
        """The RUNNING events that may be a stream's heartbeats."""

        def may_be(event):
            kind = event.facets.get("jobType")
            is_query = dig(kind, "integration") == "SPARK" and dig(kind, "jobType") != "APPLICATION"
            return kind is None or (is_streaming([event]) and not is_query)

        return [event for event in self.events if event.type == "RUNNING" and may_be(event)]

    @cached_property
    def flowed_at(self):
        """For a count of checkpoints that never falls."""
        counts = [(event.at, dig(event.facets, "checkpoints", "completed")) for event in self.beats]
        if not self.streaming or not (counts := [each for each in counts if each[1] is not None]):
            return self.last("RUNNING") if self.streaming else None
        most = max(count for _, count in counts)
        return next(at for at, count in counts if count == most) if most else None

    @property
    def usual_patience(self):
        last_of_minute = {event.at.replace(second=0, microsecond=0): event.at for event in self.beats}
        gaps = [later - earlier for earlier, later in pairwise(list(last_of_minute.values())[-8:])]
        if self.long_lived and len(gaps) > 1:
            return max(3 * max(gaps), timedelta(minutes=10))
        has_checkpoints = any(dig(event.facets, "checkpoints", "completed") for event in self.beats)
        return timedelta(hours=24) if self.long_lived and has_checkpoints else None

    @property
    def fails_a_test(self):
        reports = [event.facets["test"] for event in self.events if "test" in event.facets and not event.mentions]
        return bool(reports) and any(
            is_serious(test | {"success": test["status"] != "fail"}) for test in reports[-1]["tests"]
        )

    @property
    def completed(self):
        return self.state == "COMPLETED" or bool(self.restarted_at)

    @property
    def end(self):
        return self.last("COMPLETE") if self.completed else self.ended_at

    @property
    def resumed(self):
        beat, ending = self.last("RUNNING"), self.last("COMPLETE", "FAIL", "ABORT")
        return self.streaming and not self.is_spark and bool(beat and ending) and beat > ending

    @property
    def shown_times(self):
        """Those of the try that recovered, if one did."""
        failure = self.last("FAIL", "ABORT")
        if not failure or not (self.completed or self.resumed):
            return self.started_at, self.ended_at
        end = self.last("COMPLETE") if self.completed else None
        starts = [one.at for one in self.events if one.type == "START" and failure < one.at <= (end or one.at)]
        return min(starts, default=self.started_at), end

    @cached_property
    def later_attempts(self):
        tries = [run for run in self.same_job_siblings if run.map_index == self.map_index and run.attempt is not None]
        return [run for run in tries if self.attempt is not None and run.attempt > self.attempt]

    @property
    def retried(self):
        return bool(self.later_attempts)

    @cached_property
    def will_retry(self):
        if self.state != "FAILED" or self.completed or not self.has_retries_left:
            return False
        has_ended = any(run.id == self.parent_id and run.ended_at for run in self.world.readable)
        return not (self.is_task and has_ended and not self.retried)

    @property
    def is_being_rerun(self):
        """It, or the task above it, failed for good and was cleared, and no later try has put that right."""
        task = next((run for run in self.workflow_line if run.retried), None)
        if self.outcome != "retried" or not task or task.has_retries_left is not False or task.completed or task.marked:
            return False
        put_right = any(
            run.completed or run.marked or run.skipped or run.airflow_says == "success" for run in task.later_attempts
        )
        return (task.state == "FAILED" or task.airflow_says == "failed") and not put_right

    @property
    def has_retries_left(self):
        retries, first_try = self.facet("airflow", "task", "retries"), 1
        if None in (self.attempt, retries):
            return None
        if self.facet("airflow", "dagRun", "clear_number"):
            tries = [run for run in self.same_job_siblings if run.parent_id == self.parent_id]
            attempts = [run.attempt for run in [self, *tries] if run.map_index == self.map_index]
            first_try = min(attempt for attempt in attempts if attempt is not None)
        return self.attempt - first_try < retries

    @cached_property
    def skipped(self):
        said = self.caller and self.caller.facet("airflowState", "tasksState", self.task_id)
        if said == "skipped" and self.map_index is None:
            return True
        tests = [each for event in self.events for mention in event.mentions for each in assertions_in(mention)]
        return bool(tests) and all(test["success"] is None for test in tests)

    @cached_property
    def airflow_says(self):
        if not self.caller or self.map_index is not None:
            return None
        reports = [event for run in self.caller.twins for event in run.events if "airflowState" in event.facets]
        report = max(reports, key=reported_at, default=None)
        in_time = report and (self.last("FAIL") or self.first_seen_at) <= reported_at(report)
        return dig(report.facets, "airflowState", "tasksState", self.task_id) if in_time else None

    @property
    def abandoned(self):
        """A Spark query whose application has ended."""
        parent = self.parent
        return (
            self.is_query
            and not self.hidden
            and bool(parent and parent.ended_at)
            and parent.integration in ("SPARK", None)
        )

    @cached_property
    def own_outcome(self):
        """Without regard to its tasks, to the runs above it, or to the clock."""
        rows = [
            ("skipped", self.skipped),
            ("retried", self.retried),
            ("succeeded", self.completed),
            ("overridden", self.marked or self.airflow_says == "success"),
            ("running", self.resumed),
            ("retrying", self.will_retry),
            ("failed", self.state == "FAILED"),
            ("failed", not self.ended_at and (self.airflow_says == "failed" or self.abandoned)),
            (self.state.lower(), True),
        ]
        return next(outcome for outcome, fits in rows if fits)

    @property
    def failed(self):
        return self.own_outcome == "failed" and not self.cover

    @property
    def cover(self):
        return next((run.own_outcome for run in self.workflow_line[1:] if run.own_outcome in COVERING), None)

    @property
    def lost_a_task(self):
        return self.fails_a_test or self.lost_a_silent_task or any(task.failed for task in self.tasks)

    @property
    def lost_a_silent_task(self):
        reported = {child.task_id for run in self.twins for child in run.children}
        states = self.facet("airflowState", "tasksState") or {}
        return any(state == "failed" and task_id not in reported for task_id, state in states.items())

    @cached_property
    def outcome(self):
        if self.discarded:
            return "discarded"
        if self.own_outcome == "succeeded" and self.lost_a_task:
            return "partly_failed"
        if self.own_outcome == "failed":
            return self.cover or "failed"
        return "silent" if self.own_outcome == "running" and self.quiet_for_too_long else self.own_outcome

    @property
    def quiet_for_too_long(self):
        typed = any("jobType" in event.facets for event in self.events)
        if self.is_echo and self.hidden:
            return False
        if policy := self.world.labels.job_policy(self.job, "silent_after"):
            patience = duration(policy)
        elif window := self.facet("jobType", "emissionPattern", "windowDuration"):
            patience = timedelta(seconds=3 * window)
        elif self.usual_patience:
            patience = self.usual_patience
        elif self.is_shared_cluster or is_streaming(self.events if typed else self.world.jobs[self.job].events):
            return False
        else:
            patience = timedelta(hours=24)
        signs = self.events + [event for event in self.namings if event.parent[0] == self.id]
        signs += [event for child in self.children if not child.is_dag for event in child.events]
        return self.world.now >= max(event.at for event in signs) + patience

    @cached_property
    def claims_at(self):
        if self.skipped or self.is_echo:
            return None
        if self.completed:
            return self.end
        void = self.own_outcome == "overridden" or (self.is_spark and self.own_outcome == "failed")
        return None if void else self.flowed_at
