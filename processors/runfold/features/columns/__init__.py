"""Column lineage."""
