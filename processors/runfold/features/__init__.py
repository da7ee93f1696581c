"""A folder for each feature, with its facts, rules, public models and queries. None does I/O."""
