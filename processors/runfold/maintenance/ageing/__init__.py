"""Moving what is old out of Redis, to the archive's database."""
