"""Retiring jobs and datasets, and discarding runs."""
