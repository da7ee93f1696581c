"""Keeping the SQL views of runs, writes and incidents current."""
