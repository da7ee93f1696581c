"""Redis. The store keeps records, indexes and the feed, and knows no rules."""
