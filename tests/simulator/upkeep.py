"""Work that names a table as its output, and changes none of its rows."""

from tests.simulator.producers import Application, DagRun, Run, dataset


def _by_sql(wire, table):
    sql = wire.chance.choice(
        [
            f"OPTIMIZE {table}",
            f"-- nightly\nVACUUM {table}; ANALYZE {table}",
            f"ALTER TABLE {table} ADD COLUMN note text",
            f"BEGIN; CREATE TABLE IF NOT EXISTS {table} (id int); GRANT SELECT ON {table} TO bi; COMMIT",
        ]
    )
    dag = DagRun(wire, "upkeep", ["sql"])
    dag.run_task("sql", outputs=[dataset(table)], sql=sql)
    dag.end()


def _iceberg_compaction(wire, table):
    app, node = Application(wire, "upkeep"), f"append_data.default_cache_iceberg_shop_{table}"
    app.query(node, inputs=[dataset(table)], outputs=[dataset(table)]).send("START", "COMPLETE")
    app.send("COMPLETE")


def _own_compaction(wire, table):
    Run(wire, ("cron", f"compact_{table}"), "JOB", None, [dataset(table)], [dataset(table)]).send("START", "COMPLETE")


def _spark_alter(wire, table):
    app, sql = Application(wire, "upkeep"), f"ALTER TABLE {table} SET TBLPROPERTIES ('a'='b')"
    app.command(f"alter_table.shop_{table}", [dataset(table, "ALTER")], sql=sql)
    app.send("COMPLETE")


def _catalog_alter(wire, table):
    wire.send({"dataset": dataset(table, "ALTER")})


def upkeep(wire, table):
    yield
    if table.exists and not table.is_view:
        wire.chance.choice([_by_sql, _iceberg_compaction, _own_compaction, _spark_alter, _catalog_alter])(
            wire, table.name
        )
