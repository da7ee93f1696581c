"""One module for each group of measurements. Each takes a `Lab` and yields rows."""
