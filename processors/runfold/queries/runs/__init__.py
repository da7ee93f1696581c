"""Runs: their states, families, outcomes and failures."""
