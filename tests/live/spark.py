"""Spark in local mode. Its account is what each write returned, and the tables that it can read back."""

import json

from tests.live.account import Account, Step

PACKAGES = ("pyspark==3.5.10",)
JARS = ("io.openlineage:openlineage-spark_2.12:1.53.0", "org.apache.kafka:kafka-clients:3.9.1")


def run(stage):
    stage.copy_pipeline("spark")
    local = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": stage.installation / "jars" / "*",
        "spark.local.dir": stage.folder,
    }
    (stage.folder / "spark.conf").write_text(
        stage.snippet("Spark", "extraListeners")
        + stage.snippet("Spark", "type=kafka" if stage.over_kafka else "type=http")
        + "".join(f"{name}={value}\n" for name, value in local.items())
    )
    stage.run("spark", "SPARK_LOCAL_IP=127.0.0.1 spark-submit --properties-file spark.conf shop.py")
    return _account(json.loads((stage.folder / "results.json").read_text()))


def _account(results):
    steps = {
        f"shop.execute_insert_into_hadoop_fs_relation_command.tables_{one['name']}": Step(
            ["failed" if one["error"] else "succeeded"], one["error"], one["inputs"], [one["output"]]
        )
        for one in results
    }
    return Account(
        workflow=("spark", "shop"),
        outcome="partly_failed" if any(one["error"] for one in results) else "succeeded",
        steps=steps,
        written={one["output"]: one["rows"] for one in results if one["rows"]},
    )
