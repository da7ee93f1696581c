"""Dirty marks. A mark is one of these letters and a key; it asks for that thing to be derived again.

A fact marks only what it names. Derivation finds the rest, mostly through the index of each mark's dependents.
"""

DATASET = "d"
EXECUTION = "x"  # something that the runs of this execution share changed
FAMILY = "f"  # something that all this run's descendants depend on changed
CHILDREN = "c"  # something that decides its children's outcomes changed
JOB = "j"
JOURNAL = "n"
LINKS = "l"  # the symlinks that touch this dataset name changed
PARTITION = "q"  # the key is a dataset name and a partition's id
POLICIES = "p"
RUN = "r"

# These have nothing but dependents.
LISTED = "e"  # an event listed this dataset name for the first time
RETIREMENT = "z"  # this job was retired, or came back
STANDING = "m"  # what this run means to other runs changed
TASKS = "k"  # this workflow listed its tasks
TYPE = "t"  # this job turned from batch to streaming, or back
WHOLE = "w"  # something that all this dataset's partitions share changed
