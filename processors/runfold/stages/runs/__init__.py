"""The second stage: each run's outcome, and what it wrote."""
