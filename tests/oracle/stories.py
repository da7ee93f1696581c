"""What any producer may send. Each story adds a few related events to a script."""

from datetime import timedelta

from tests.oracle.script import link, name


def batch_run(script, job=None, parent=None):
    run_id, job = script.run_id(), job or script.choice(script.jobs)
    (inputs, outputs), code = script.wiring(), script.code()
    for kind in script.lifetime():
        if script.chance(0.1):
            (inputs, outputs), code = script.wiring(), script.code()
        run = script.run_facets()
        if parent and script.chance(0.8):
            run.pop("parent", None)
            run[script.choice(["parent"] * 5 + ["parentRun"])] = parent
        said = job
        if script.chance(0.08):
            said = script.choice([job | {"name": "unknown"}, script.choice(script.jobs)])
        datasets = script.dress(inputs, outputs) if script.chance(0.8) else {}
        script.run_event(kind, run_id, said, run, script.job_facets() | code, **datasets)
    script.cast.append((run_id, job))
    return run_id, job


def pipeline(script):
    for _ in range(script.randint(2, 4)):
        batch_run(script)


def family(script):
    """A run with children, some through a parent that never speaks for itself."""
    top = link(*batch_run(script))
    silent = link(script.run_id(), script.choice([*script.jobs, script.jobs[0] | {"name": "unknown"}]), top)
    script.now -= timedelta(minutes=0 if script.ties else 10)
    mapped = script.choice(script.jobs)
    parents = [top, top | {"root": top}, silent]
    for _ in range(script.randint(1, 4)):
        child = batch_run(script, script.choice([mapped, None]), script.choice(parents))
        parents.append(link(*child, top))


def adoption(script):
    """Late parents for runs that exist: re-parenting, runs that name themselves, and cycles."""
    while len(script.cast) < 3:
        batch_run(script)
    runs = script.sample(script.cast, 3)
    for _ in range(script.randint(1, 4)):
        child, parent, root = script.choices(runs, k=3)
        facet = link(*parent, link(*root) if script.chance(0.4) else None)
        script.run_event("OTHER", *child, {"parent": facet})


def stream(script):
    run_id, job = script.run_id(), script.choice(script.jobs)
    pattern = {
        "eventContentMode": script.choice(["COMPLETE_SNAPSHOT", "ACCUMULATIVE"]),
        "windowDuration": script.choice([None, 300, 20_000]),
    }
    kind = {"processingType": script.choice(["STREAMING", "STREAMING", "SERVICE", "BATCH"]), "integration": "FLINK"}
    code = script.code()
    opening = script.choice([["START", "RUNNING"], ["RUNNING"] * 3, ["OTHER"]])
    for event_type in opening + script.some(["COMPLETE", "FAIL", "ABORT"], 1):
        facets = {"jobType": kind | {"emissionPattern": pattern}} if script.chance(0.85) else {}
        datasets = script.dress(*script.wiring()) if script.chance(0.8) else {}
        script.run_event(event_type, run_id, job, {}, facets | code, **datasets)
    script.cast.append((run_id, job))


def declarations(script):
    """Job events, some of which rename a job."""
    jobs = [*script.jobs, name(f"{script.prefix}-jobs", "declared")]
    for _ in range(script.randint(1, 3)):
        facets = script.job_facets() | script.code()
        facets |= script.pick(0.3, "job", runfold_rename=lambda: {"from": script.choice(jobs)})
        facets |= script.pick(0.2, "job", jobType=lambda: {"processingType": script.choice(["STREAMING", "BATCH"])})
        datasets = script.dress(*script.wiring()) if script.chance(0.7) else {}
        script.emit(job=script.choice(jobs) | {"facets": facets}, **datasets)


def catalog(script):
    """Dataset events."""
    for _ in range(script.randint(1, 3)):
        facets = script.dataset_facets() | script.write_facets(0.5)
        script.emit(dataset=script.choice(script.datasets) | {"facets": facets})


def relinking(script):
    """Symlinks that add up, and may be withdrawn."""
    dataset = script.choice(script.datasets)
    for facet in script.sample([script.symlinks(), script.symlinks(), {"_deleted": True}], script.randint(1, 3)):
        script.emit(dataset=dataset | {"facets": {"symlinks": facet}})


def photo_finish(script):
    """Runs that start and end at the same instants, where the rules name the winner."""
    instants = [script.tick(), script.tick()]
    first, second, third = (name(f"{script.prefix}-lake", f"tie{len(script.events)}{letter}") for letter in "abc")
    for reads, writes in [(first, second), (second, third)]:
        job = name(f"{script.prefix}-jobs", writes["name"])
        for _ in range(2):
            run_id = script.run_id()
            for kind in script.lifetime():
                script.run_event(kind, run_id, job, inputs=[reads], outputs=[writes], at=script.choice(instants))


def crawler(script):
    """Inventories in parts, from a workflow's runs and their tasks."""
    workflow, task = name(f"{script.prefix}-jobs", "crawl"), name(f"{script.prefix}-jobs", "crawl.scan")
    for _ in range(script.randint(1, 3)):
        run_id = script.run_id()
        makers = [(run_id, workflow, {}), (script.run_id(), task, {"parent": link(run_id, workflow)})]
        for maker, job, facets in makers:
            for _ in range(script.randint(0, 2)):
                for part in capture(script):
                    script.run_event("RUNNING", maker, job, facets | {"runfold_inventory": {"captures": [part]}})
            script.run_event(script.choice(["COMPLETE"] * 5 + ["FAIL", "ABORT", "OTHER"]), maker, job, facets)


def capture(script):
    head = {"kind": script.choice(["tables", "tables", "a:b"]), "snapshotId": script.choice(["s1", "s2", "s3"])}
    total = script.choice([1, 1, 2, 3])
    numbers = script.sample(range(1, total + 1), total - script.chance(0.15)) + script.some(range(1, total + 1), 1)
    values = [{"rows": 1, "ok": True}, {"ok": True, "rows": 1}, {"rows": 2}, {"rows": None}, [1.5, "🦆"]]
    for number in numbers:
        records = [{"id": id_, "data": script.choice(values)} for id_ in script.some(["db.a", "db.b", "é", "=1"], 3)]
        yield head | {"records": records} | ({"part": number, "parts": total} if total > 1 else {})


def replays(script):
    """A durable workflow's attempts, which may stop early, lose an event or take another path."""
    job, run_id = name(f"{script.prefix}-jobs", "durable"), script.run_id()
    execution = script.choice([None, f"{script.prefix}/order:{script.randint(1, 2)}"])
    steps = [("requested", "doA"), ("requested", "doB"), ("completed", "doA"), ("completed", "doB")]
    for attempt in script.sample([1, 2, 3, 10], script.randint(1, 3)):
        run_id = script.run_id() if execution and script.chance(0.5) else run_id
        taken = [script.choice(steps) if script.chance(0.12) else step for step in steps[: script.randint(1, 4)]]
        entries = [{"seq": seq, "step": step, "activity": activity} for seq, (step, activity) in enumerate(taken)]
        for chunk in (entries[:2], entries[2:]):
            if script.chance(0.85):
                facet = {"execution": execution, "attempt": attempt, "version": script.choice(["v1", "v2", "v3", None])}
                script.run_event("RUNNING", run_id, job, {"runfold_journal": facet | {"entries": chunk}})


def chimeras(script):
    """Events spliced from the parts of others, in combinations that no real producer sends."""
    donors = [event for event in script.events if "run" in event]
    for _ in range(len(donors) // 3):
        host, first, second, third = script.choices(donors, k=4)
        job = script.choice([host, host, first])["job"]
        facets = script.choice([first, second])["job"]["facets"]
        run = {key: facet for key, facet in first["run"]["facets"].items() if script.chance(0.7)}
        script.run_event(
            script.lifetime()[-1], host["run"]["runId"], job, run, facets, second["inputs"], third["outputs"]
        )
