"""What a producer says happened, and the same questions put to Runfold."""

from dataclasses import dataclass, field


@dataclass
class Step:
    """A task, a model or a query."""

    outcomes: list[str]
    """One for each try, in Runfold's words."""
    error: str | None = None
    """What the last try's error must contain."""
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


@dataclass
class Account:
    workflow: tuple[str, str]
    outcome: str
    steps: dict[str, Step]
    """By job, for those that started."""
    written: dict[str, int | None]
    """Each dataset that was written, with its rows if the producer counts them."""
    external_id: str | None = None
    not_started: list[str] = field(default_factory=list)
    assertions: dict[str, list[bool | None]] = field(default_factory=dict)

    def answers(self):
        failed = [job for job, step in self.steps.items() if step.outcomes[-1] == "failed"]
        answers = {
            "workflows": [(*self.workflow, self.outcome, self.external_id)],
            "not started": sorted(self.not_started),
            "written": self.written,
            "assertions": self.assertions,
            "incidents": [("failed", job, sorted(self.steps[job].outputs)) for job in sorted(failed)],
            "rejected events": 0,
        }
        for job, step in self.steps.items():
            answers |= _about_job(job, step)
        return answers


def _about_job(job, step):
    return {
        f"{job}: outcomes": step.outcomes,
        f"{job}: error": step.error,
        f"{job}: lineage": (sorted(step.inputs), sorted(step.outputs)),
    }


def ask_runfold(client, account):
    """Whole lists are read, so what Runfold has and the producer does not is a difference too."""
    workflows = [client.workflow(one.namespace, one.name) for one in client.each(client.workflows) if one.snapshot]
    datasets = list(client.each(client.datasets))
    answers = {
        "workflows": [
            (one.namespace, one.name, one.snapshot.run.outcome, one.snapshot.run.external_id) for one in workflows
        ],
        "not started": sorted(task for one in workflows for task in one.snapshot.not_started),
        "written": {one.name: one.last_write.row_count for one in datasets if one.last_write},
        "assertions": {one.name: [result.success for result in one.quality] for one in datasets if one.quality},
        "incidents": sorted(
            (one.kind, one.subject.name, _names(one.holds_up)) for one in client.each(client.incidents)
        ),
        "rejected events": client.status().rejects,
    }
    tries = {}
    for run in sorted(client.each(client.runs), key=lambda run: run.first_seen_at):
        if (run.job.namespace, run.job.name) != account.workflow:
            tries.setdefault((run.job.namespace, run.job.name), []).append(run)
    for (namespace, name), runs in tries.items():
        job, error = client.job(namespace, name), runs[-1].error
        if error and (step := account.steps.get(name)) and step.error and step.error in error:
            error = step.error
        answers |= _about_job(name, Step([run.outcome for run in runs], error, _names(job.inputs), _names(job.outputs)))
    return answers


def _names(datasets):
    return sorted(dataset.name for dataset in datasets)
