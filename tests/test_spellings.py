import pytest

from runfold.names import join
from runfold.spellings import usual_spelling, without_partition

SAME = [
    (("S3A://Lake/", "/raw/x/"), ("s3n://lake", "raw/x")),
    (("gcs://lake", "/x"), ("gs://lake", "x")),
    (("abfs://box@Store.dfs.core.windows.net", "x/"), ("abfss://box@store.dfs.core.windows.net", "x")),
    (("wasb://box@store", "/x"), ("wasbs://box@store", "x")),
    (("postgresql://DB", "t"), ("postgres://db:5432", "t")),
    (("postgres://[::1]", "t"), ("postgres://[::1]:5432", "t")),
    (("mysql://db", "t"), ("mysql://db:3306", "t")),
    (("sqlserver://db:1433", "t"), ("mssql://db:1433", "t")),
    (("kafka://b:2, A:1", "t"), ("kafka://a:1,b:2", "t")),
    (("snowflake://Org-Account", 'db.public."Orders"'), ("snowflake://org-account", 'DB.PUBLIC."Orders"')),
    (("file://", "/x/"), ("file", "/x")),
    (("hdfs://node:8020", "/x/"), ("hdfs://node:8020", "/x")),
]
DIFFERENT = [
    (("s3://lake", "Raw"), ("s3://lake", "raw")),
    (("file", "x"), ("file", "/x")),
    (("file", "/"), ("file", "")),
    (("postgres://db:5433", "t"), ("postgres://db", "t")),
    (("postgres://db", "T"), ("postgres://db", "t")),
    (("postgres://db", "t/"), ("postgres://db", "t")),
    (("azurecosmos://host/dbs/Shop", "t"), ("azurecosmos://host/dbs/shop", "t")),
    (("snowflake://a", 'db.s."Orders"'), ("snowflake://a", 'db.s."orders"')),
    (("Warehouse", "t"), ("warehouse", "t")),
]


@pytest.mark.parametrize(("one", "other"), SAME + DIFFERENT)
def test_only_what_cannot_matter_is_ignored(one, other):
    first, second = usual_spelling(join(*one)), usual_spelling(join(*other))
    assert (first == second) == ((one, other) in SAME)
    assert usual_spelling(first) == first


@pytest.mark.parametrize(
    ("namespace", "path", "dataset", "partition"),
    [
        ("s3a://lake", "events/dt=1/h=2/", "events", "dt=1/h=2"),
        ("file", "/srv/a=1/events/dt=1", "/srv/a=1/events", "dt=1"),
        ("gs://lake", "cdc/table=orders/dt=1", "cdc/table=orders", "dt=1"),
        ("s3://lake", "events/dt=2026-*", "events", ""),
        ("s3://lake", "/dt=1", "/dt=1", None),
        ("s3://lake", "keys/YWJjZA==", "keys/YWJjZA==", None),
        ("s3://lake", "events/dt=1/part-0.parquet", "events/dt=1/part-0.parquet", None),
        ("postgres://db", "events/dt=1", "events/dt=1", None),
    ],
)
def test_a_partition_is_cut_from_its_path(namespace, path, dataset, partition):
    assert without_partition(join(namespace, path)) == (join(namespace, dataset), partition)
