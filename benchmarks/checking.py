"""Helpers that import nothing of Runfold, so that they work beside any release."""

import itertools


class WrongResult(Exception):
    """A contender's figure does not count, because it did not do the work."""


def expect(what, found, wanted):
    if found != wanted:
        raise WrongResult(f"{what}: found {found}, expected {wanted}")


def batches(items, size):
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])
