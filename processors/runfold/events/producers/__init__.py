"""One module for each producer's dialect. The rules see only what these make of it."""

from runfold.events.producers import airflow, dbt, hive, spark

DIALECTS = (airflow.DIALECT, dbt.DIALECT, hive.DIALECT, spark.DIALECT)
