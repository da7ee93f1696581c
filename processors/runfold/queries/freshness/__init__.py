"""What a dataset holds, whether it is behind or late, and what to run again."""
