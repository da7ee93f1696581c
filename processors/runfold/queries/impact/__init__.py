"""What depends on a job or a dataset."""
