"""Stories that end in an incident. Their tables are their own, so that no other failure explains them away."""

from tests.oracle.script import link, name
from tests.oracle.warehouse import brief_run, job_named


def own_tables(script, count):
    """Each has one of two policies, or none, so that they fall due in another order than they were written."""
    homes = ["lake"] * 4 + ["warehouse", "unwatched"]
    stem = f"t{len(script.events)}"
    return [name(f"{script.prefix}-{script.choice(homes)}", f"{stem}-{number}") for number in range(count)]


def ring(script):
    """Tables that feed one another in a cycle, with chords and a tail. Some are written again hours later."""
    tables = own_tables(script, script.randint(3, 5))
    size = script.randint(2, len(tables))
    inputs = [[tables[(number or size) - 1], *script.some(tables[:size], 1)] for number in range(len(tables))]
    for number in script.sample(range(len(tables)), len(tables)):
        job, at = job_named(script, f"make-{tables[number]['name']}"), script.later_by_hours(0, 0, 0, 7, 14)
        output = tables[number] | {"facets": {"datasetType": {"datasetType": "VIEW"}} if script.chance(0.1) else {}}
        script.run_event("COMPLETE", script.run_id(), job, inputs=inputs[number], outputs=[output], at=at)


def checks(script):
    """One table's tests fail and pass by turns, and may stop the run that would publish it."""
    table, published, report = own_tables(script, 3)
    brief_run(script, job_named(script, "stage"), outputs=[table])
    brief_run(script, job_named(script, "present"), [published], [report])
    flow = job_named(script, "audited")
    for _ in range(script.randint(2, 4)):
        facets = {"dataQualityAssertions": script.choice([script.assertions()] * 9 + [{"_deleted": True}])}
        if script.chance(0.15):
            script.emit(dataset=table | {"facets": facets})
            continue
        run_id, ending = script.run_id(), script.choice(["COMPLETE", "FAIL", "FAIL"])
        script.run_event("START", run_id, flow, outputs=script.some([report], 1))
        audit = (script.run_id(), job_named(script, script.choice(["audit", "audit", "second-audit"])))
        script.run_event(ending, *audit, {"parent": link(run_id, flow)}, {}, [table | {"facets": facets}], [published])
        script.run_event(ending, run_id, flow)
        script.cast.append(audit)


def stuck_workflow(script):
    """A workflow that has run well, and then fails at a step, hangs there, or does not start at all."""
    tables, flow = own_tables(script, 3), job_named(script, f"nightly{len(script.events)}")
    steps = {"wait": ([], []), "load": ([], tables[:1]), "join": (tables[:1], tables[1:2])}
    for trouble in [None, *script.choices([None, "FAIL", "FAIL", "RUNNING", "RUNNING"], k=script.randint(0, 2))]:
        run_id, stop = script.run_id(), script.randrange(len(steps)) if trouble else len(steps)
        script.run_event("START", run_id, flow)
        states = dict.fromkeys(steps, "upstream_failed")
        for number, step in enumerate(list(steps)[: stop + 1]):
            task, parent = (script.run_id(), flow | {"name": f"{flow['name']}.{step}"}), {"parent": link(run_id, flow)}
            parent["airflow"] = {"task": {"task_id": step}}
            script.run_event(trouble if number == stop else "COMPLETE", *task, parent, {}, *steps[step])
            states[step] = "failed" if number == stop else "success"
        if trouble != "RUNNING":
            script.run_event(trouble or "COMPLETE", run_id, flow, {"airflowState": {"tasksState": states}})
    reader, at = job_named(script, f"read-{flow['name']}"), script.later_by_hours(0, 0, 14)
    script.run_event("COMPLETE", script.run_id(), reader, inputs=tables[1:2], outputs=tables[2:], at=at)
