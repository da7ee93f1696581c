"""Runfold's own status, and its rejects."""
