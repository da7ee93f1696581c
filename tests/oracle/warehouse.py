"""A warehouse's everyday habits: wrappers, upkeep, several loaders, swaps, partitions and backfills."""

from datetime import timedelta

from tests.oracle.script import DAYS, link, name, partitions, saying

SQL = [
    "OPTIMIZE t",
    "vacuum t; analyze t;",
    "BEGIN; TRUNCATE t; COMMIT",
    "truncate table t",
    "-- set up\ncreate table if not exists t (id int); GRANT ALL ON t TO bi",
    "COMMENT ON TABLE t IS 'one; insert two'",
    "ALTER TABLE t ADD COLUMN c int",
    "ALTER TABLE t SWAP WITH u",
    "ALTER TABLE t ADD PARTITION (d = 1)",
    "CREATE TABLE t AS SELECT * FROM u",
    "TRUNCATE t; INSERT INTO t SELECT * FROM u",
    "DELETE FROM t WHERE id = 7",
]


def job_named(script, text):
    return name(f"{script.prefix}-jobs", text)


def brief_run(script, job, inputs=(), outputs=(), run=None, facets=None):
    """A run that nearly always completes."""
    run_id = script.run_id()
    for kind in script.choice([["START", "COMPLETE"]] * 5 + [["COMPLETE"]] * 3 + [script.lifetime()]):
        script.run_event(kind, run_id, job, run, facets, inputs, outputs)
    script.cast.append((run_id, job))
    return run_id, job


def load(script, table, job=None, run=None, **facets):
    sources = script.sample(script.datasets[: max(script.datasets.index(table), 1)], 1)
    datasets = script.dress(sources, [table])
    outputs = [each | {"facets": each["facets"] | facets} for each in datasets["outputs"]]
    job = job or job_named(script, script.choice(["loader-a", "loader-b", "j0"]))
    return brief_run(script, job, datasets["inputs"], outputs, run, script.code())


def touch(script, *datasets):
    """Something new arrives in one of these."""
    brief_run(script, job_named(script, "feed"), outputs=[script.choice(datasets)])


def loaders(script):
    """Several jobs load one table, which may be dropped or made anew between them."""
    table = script.table()
    if script.chance(0.4):
        script.now -= (gap := timedelta(days=script.choice([34, 36, 36])))
        load(script, table, job_named(script, "retiree"))
        script.now += gap
    if script.chance(0.2):
        _, old = load(script, table, job_named(script, "old-name"))
        script.emit(job=job_named(script, "new-name") | {"facets": {"runfold_rename": {"from": old}}})
    for _ in range(script.randint(2, 4)):
        load(script, table, **script.choice([{}, {}, {}, saying("CREATE"), saying("DROP"), saying("OVERWRITE")]))
        if script.chance(0.4):
            touch(script, *script.datasets[:2])


def upkeep(script):
    table = script.table()
    if script.chance(0.7):
        load(script, table)
    for _ in range(script.randint(1, 3)):
        job = job_named(script, script.choice(["tidy", "tidy", "tidy", "vacuum", "loader-a"]))
        facets = script.pick(0.4, sql=lambda: {"query": script.choice(SQL)})
        output = table | {"facets": script.choice([{}, {}, saying("ALTER"), saying("TRUNCATE")])}
        other = script.choice(script.datasets)
        inputs, outputs = script.choice([([], []), ([table], []), ([table], []), ([other], []), ([other], [other])])
        brief_run(script, job, inputs, [output, *(each for each in outputs if each != table)], facets=facets)


def wrappers(script):
    """A task that lists what the runs under it write."""
    table, run_id, job = script.table(), script.run_id(), script.choice(script.jobs)
    script.run_event("START", run_id, job, outputs=[table])
    parent = link(run_id, job)
    if script.chance(0.3):
        parent = link(*brief_run(script, job_named(script, "between"), run={"parent": parent}))
    for _ in range(script.randint(1, 3)):
        load(script, script.choice([table, table, script.table()]), run={"parent": parent})
    script.run_event("COMPLETE", run_id, job, outputs=[table, *script.some(script.datasets, 1)])
    script.cast.append((run_id, job))


def swap(script):
    """A staging table is loaded, and then renamed, or read and dropped."""
    staging, table = script.sample(script.datasets[1:4], 2)
    load(script, staging)
    if script.chance(0.6):
        renamed = table | {"facets": saying("RENAME", previousIdentifier=staging)}
        brief_run(script, job_named(script, "swap"), outputs=[renamed])
    else:
        brief_run(script, job_named(script, "publish"), [staging], [table])
        brief_run(script, job_named(script, "tidy"), outputs=[staging | {"facets": saying("DROP")}])
    touch(script, *script.datasets[:2])


def daily(script):
    """Partitions that flow down a chain, each for its own period, in any order of days."""
    first = script.randint(0, 2)
    chain = script.datasets[first : first + 3]
    for _ in range(script.randint(3, 6)):
        step, day = script.choice([0, 0, 1, 1, 2]), script.randint(1, 2)
        days = script.choice([[DAYS[day - 1]]] * 4 + [DAYS])
        read = partitions("inputCondition", days) if script.chance(0.85) else {}
        inputs = [chain[step - 1] | {"inputFacets": read}] if step else []
        facets = script.choice([{}, saying("OVERWRITE")])
        output = chain[step] | {"facets": facets, "outputFacets": partitions("outputCondition", days)}
        job = job_named(script, f"daily{step}" + script.choice(["", "", "", "-repair"]))
        brief_run(script, job, inputs, [output], script.period(day), script.code())


def versions(script):
    """A reader that asks for one version of a table."""
    source, table = script.sample(script.datasets[:4], 2)
    for number in "12":
        versioned = source | {"facets": {"version": {"datasetVersion": number}}}
        brief_run(script, job_named(script, "feed"), outputs=[versioned])
    wanted = source | {"facets": {"version": {"datasetVersion": script.choice("1123")}}}
    brief_run(script, job_named(script, "traveller"), [wanted], [table])


def shared_log(script):
    """Jobs that both read and write one table, beside their own."""
    log = script.table()
    for job in script.sample(script.jobs, 2):
        brief_run(script, job, [log], [log, script.table()])
    if script.chance(0.5):
        touch(script, log)


def explicit_lineage(script):
    """Facets that name datasets which the event need not list."""

    def some_inputs():
        return [
            each | {"type": "DATASET", "field": "id" if each["name"] < "t2" else None}
            for each in script.some(script.datasets, 2)
        ]

    def entry(output):
        given = script.choice(
            [
                {"inputs": some_inputs()},
                {"inputs": some_inputs(), "fields": {"id": {"inputs": some_inputs()}}},
                {"inputs": [*some_inputs(), {"type": "JOB"}]},
                {},
            ]
        )
        return output | {"type": "DATASET"} | given

    job, (inputs, outputs) = script.choice(script.jobs), script.wiring()
    if script.chance(0.35):
        named = [each | {"field": "id"} for each in (script.choice(script.datasets), name(script.prefix, "part-0"))]
        facet = {"columnLineage": {"fields": {"id": {"inputFields": named}}}}
        brief_run(script, job, script.some(inputs, 1), [each | {"facets": facet} for each in outputs])
    else:
        entries = [entry(each) for each in script.sample(script.datasets, 2)]
        facets = {"lineage": {"entries": entries + script.some([{"type": "JOB", "inputs": some_inputs()}], 1)}}
        if script.chance(0.2):
            script.emit(job=job | {"facets": facets})
        else:
            brief_run(script, job, script.some(inputs, 2), script.some(outputs, 1), facets=facets)
    touch(script, *script.datasets)


def wide_run(script):
    """A dozen inputs and a dozen outputs, some of which turn out to be other names for one another."""
    inputs, outputs = (
        [name(f"{script.prefix}-wide", f"{side}{number}") for number in range(10)] + script.sample(script.datasets, 2)
        for side in ("in", "out")
    )
    for _ in range(script.randint(1, 2)):
        brief_run(script, job_named(script, "wide"), inputs, outputs, facets=script.code())
        touch(script, *inputs[8:])
    brief_run(script, script.choice(script.jobs), [script.choice(outputs)], [script.table()])
    if script.chance(0.5):
        one, other = script.sample(inputs[8:] + outputs[8:], 2)
        script.emit(dataset=one | {"facets": {"symlinks": {"identifiers": [other | {"type": "TABLE"}]}}})


def restart(script):
    """A run that fails and goes on under the same id."""
    run_id, job, (inputs, outputs) = script.run_id(), script.choice(script.jobs), script.wiring()
    streams = script.chance(0.5)
    facets = {"jobType": {"processingType": "STREAMING", "integration": "FLINK"}} if streams else {}
    again = script.choice([["START", "COMPLETE"]] * 2 + [["RUNNING"], ["RUNNING", "COMPLETE"], ["START"]])
    for kind in ["START", script.choice(["FAIL", "FAIL", "ABORT"]), *again]:
        script.run_event(kind, run_id, job, {}, facets, inputs, outputs)
        if inputs and script.chance(0.15):
            touch(script, *inputs)
    if streams and script.chance(0.5):
        script.run_event("RUNNING", script.run_id(), job, {}, facets, inputs, outputs)
    script.cast.append((run_id, job))


def schedule(script):
    """A workflow's runs for a few periods, with tasks that fail and are mended, or not."""
    workflow = job_named(script, script.choice(["nightly", "ledger"]))
    tasks = [(workflow | {"name": f"{workflow['name']}.{text}"}, script.table()) for text in "ab"]
    for _ in range(script.randint(2, 4)):
        run_id, period = script.run_id(), script.period(script.choice([1, 2, 2, 31])) if script.chance(0.8) else {}
        script.run_event("START", run_id, workflow, period)
        for job, table in script.some(tasks, 2):
            ending = script.choice(["COMPLETE", "COMPLETE", "FAIL"])
            script.run_event(ending, script.run_id(), job, {"parent": link(run_id, workflow)}, outputs=[table])
        script.run_event(script.choice(["COMPLETE"] * 3 + ["FAIL", "ABORT"]), run_id, workflow, period)
        script.cast.append((run_id, workflow))
