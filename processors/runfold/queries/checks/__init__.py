"""Whether a dataset is fit to use, or a run has succeeded."""
