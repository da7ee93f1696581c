"""Expiring old runs."""
