"""Writes three tables, of which the last fails, and records what Spark says of each in results.json."""

import json
from pathlib import Path
from urllib.parse import urlparse

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("shop").getOrCreate()
tables = Path("tables").resolve()
results = []


def write(name, frame):
    path, error = tables / name, None
    try:
        frame.write.parquet(str(path))
    except Py4JJavaError as failure:
        error = failure.java_exception.getMessage().splitlines()[0]
    inputs = sorted({str(Path(urlparse(file).path).parent) for file in frame.inputFiles()})
    results.append({"name": name, "output": str(path), "inputs": inputs, "error": error})


def read(name):
    return spark.read.parquet(str(tables / name))


write("orders", spark.range(100).selectExpr("id", "id % 7 as amount"))
write("paid", read("orders").where("amount > 0"))
write(
    "revenue", read("paid").selectExpr("id", "if(amount < 6, amount, raise_error('no exchange rate for CHF')) as eur")
)
spark.stop()

# A session with no listener, so that counting makes no events.
spark = SparkSession.builder.config("spark.extraListeners", "").getOrCreate()
for result in results:
    result["rows"] = spark.read.schema("id long").parquet(result["output"]).count()
spark.stop()
Path("results.json").write_text(json.dumps(results))
