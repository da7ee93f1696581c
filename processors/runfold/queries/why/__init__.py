"""Why a dataset is late, stale or failing."""
