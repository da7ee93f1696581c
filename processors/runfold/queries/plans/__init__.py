"""What to run again to bring a dataset up to date."""
