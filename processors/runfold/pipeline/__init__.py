"""From payloads to views: merge a batch, commit it, derive what it dirtied."""
