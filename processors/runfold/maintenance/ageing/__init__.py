"""Moving what is old out of Redis, to the cold tier."""
