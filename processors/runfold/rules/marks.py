"""Dirty marks. A mark is one of these letters and a key; it asks for that thing to be derived again.

A fact marks only what it names. Derivation finds the rest.
"""

DATASET = "d"
EXECUTION = "x"  # a run joined an execution that other runs may share
FAMILY = "f"  # something that this run's children depend on changed
JOB = "j"
JOURNAL = "n"
LINKS = "l"  # the symlinks that touch this dataset name changed
POLICIES = "p"
RUN = "r"
TYPE = "t"  # this job turned from batch to streaming, or back
