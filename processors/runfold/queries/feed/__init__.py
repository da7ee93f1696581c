"""The changes that subscribers read."""
