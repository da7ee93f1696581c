"""Running Runfold: upkeep, status, metrics, logs and maintenance."""
