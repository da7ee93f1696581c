"""One module for each producer's dialect. The rules see only the neutral terms that these modules produce."""

from runfold.events.producers import airflow, dbt, great_expectations, hive, spark
from runfold.events.wire import Assertions

DIALECTS = (airflow.DIALECT, dbt.DIALECT, great_expectations.DIALECT, hive.DIALECT, spark.DIALECT)

ASSERTION_FACETS = (
    "dataQualityAssertions",
    *(name for dialect in DIALECTS for name, shape in dialect.dataset_facets.items() if shape is Assertions),
)
PRIVATE_FACETS = tuple(name for dialect in DIALECTS for name in dialect.private_facets)
