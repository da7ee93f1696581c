"""The third stage: each job's edges, version and open failure."""
