"""The graph of jobs and datasets."""
