import time


def eventually(condition, timeout=30, *, interval=0.02, ignoring=()):
    """Poll until `condition()` returns something true, and return that. A failed assertion in it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
            failure = AssertionError(f"The condition still gave {result!r} after {timeout} s")
        except (AssertionError, *ignoring) as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(interval)
