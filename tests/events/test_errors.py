"""What is kept of a long error."""

import pytest

from runfold.events.identifiers import ERROR_LENGTH, kept_error

FRAME = "\n\tat org.apache.spark.scheduler.Task.run(Task.scala:141)"
TRACEBACK = "Traceback (most recent call last):"
PYTHON_FRAME = '\n  File "load.py", line 12, in run'


def jvm_error(frames, cause="full"):
    return f"Job aborted{FRAME * frames}\nCaused by: Wrapped{FRAME}\n\t... 9 more\nCaused by: {cause}{FRAME}"


def test_a_jvm_error_loses_its_frames_only_if_it_would_be_cut():
    cause = "x" * (ERROR_LENGTH - len(jvm_error(20, "")))
    assert kept_error(jvm_error(20, cause)) == jvm_error(20, cause)
    assert kept_error(jvm_error(21, cause)) == f"Job aborted\n  …\nCaused by: Wrapped\n  …\nCaused by: {cause}\n  …"


def test_one_with_no_cause_keeps_its_first_frames():
    error = "Job aborted" + FRAME * 100
    assert kept_error(error) == error[:ERROR_LENGTH]


def test_a_distant_cause_loses_its_secret_and_is_still_cut():
    kept = kept_error(jvm_error(1_000, "no db://ann:hunter2@db " + "x" * ERROR_LENGTH))
    assert ("Caused by: no db://" in kept, "hunter2" in kept, len(kept)) == (True, False, ERROR_LENGTH)


@pytest.mark.parametrize(
    ("exception", "end"), [("KeyError: 'CHF'", "KeyError: 'CHF'"), (f"Py4JJavaError: {jvm_error(99)}", "by: full\n  …")]
)
def test_a_python_traceback_keeps_its_end_even_if_that_is_a_jvm_error(exception, end):
    kept = kept_error(f"{TRACEBACK}{PYTHON_FRAME * 100}\n{exception}")
    assert kept.startswith(TRACEBACK)
    assert kept.endswith(end)
