"""Files that a person writes."""
