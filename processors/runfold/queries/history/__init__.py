"""A job's runs, or a dataset's writes, over time."""
