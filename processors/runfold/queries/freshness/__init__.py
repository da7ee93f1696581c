"""Whether a dataset is behind or late, and why."""
