"""An Airflow 3 DAG that holds a task until its input is fit to use.

Install Runfold beside Airflow, and set RUNFOLD_URL and RUNFOLD_READ_TOKEN on its workers.
"""

from airflow.sdk import dag, task

from runfold import Client, NotFound, Unavailable


# Rescheduling frees the worker between tries. To start the moment it passes, use `client.wait_for_dataset` in a task.
@task.sensor(mode="reschedule", poke_interval=120, timeout=3 * 3600)
def is_fit(namespace: str, name: str) -> bool:
    try:
        with Client() as client:
            check = client.check(namespace, name, allow=["warnings"])
    except (NotFound, Unavailable) as error:
        print(error)
        return False
    for fault in check.faults:
        print(fault.dataset.name, fault.message)
    return check.passed


@task
def send_invoices() -> None:
    print("Sending invoices")


@dag(schedule="0 7 * * *")
def invoices() -> None:
    is_fit("postgres://db:5432", "public.orders") >> send_invoices()


invoices()
