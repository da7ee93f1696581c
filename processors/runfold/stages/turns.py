"""The order in which a backlog is worked off.

A backlog takes many rounds, and the runs of every round lead to the same jobs and datasets. So each turn waits
until the earlier turns have nothing left, and then derives each key once. Names and runs have the first turn.
"""

JOBS_TURN, HOLDINGS_TURN, LAST_TURN = 1, 2, 3
