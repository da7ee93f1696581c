"""Jobs: their edges, versions and open failures."""
