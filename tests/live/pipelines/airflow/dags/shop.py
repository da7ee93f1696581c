"""One task fails for good, one is retried, one is skipped, and one never starts."""

from datetime import timedelta

from airflow.sdk import Asset, dag, task
from airflow.sdk.exceptions import AirflowSkipException


def files(*names):
    return [Asset(f"file:///shop/{name}") for name in names]


@dag(schedule=None, is_paused_upon_creation=False)
def shop():
    @task(outlets=files("orders"))
    def extract():
        pass

    @task(inlets=files("orders"), outlets=files("paid"), retries=1, retry_delay=timedelta(seconds=1))
    def clean(ti=None):
        if ti.try_number == 1:
            raise ConnectionError("the warehouse hung up")

    @task(inlets=files("orders"), outlets=files("refunds"))
    def refund():
        raise AirflowSkipException("no refunds today")

    @task(inlets=files("paid"), outlets=files("revenue"))
    def total():
        raise ValueError("no exchange rate for CHF")

    @task(inlets=files("revenue"), outlets=files("report"))
    def report():
        pass

    extracted = extract()
    extracted >> refund()
    extracted >> clean() >> total() >> report()


shop()
