"""OpenLineage on the wire, turned into facts."""
