"""What a run's SQL does to the rows of its outputs. The numbers are stored."""

# TRUNCATES is upkeep too, with a TRUNCATE among its statements.
WRITES, UPKEEP, TRUNCATES = range(3)
