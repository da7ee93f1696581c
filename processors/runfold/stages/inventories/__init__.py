"""Inventories: what a run says that it captured."""
