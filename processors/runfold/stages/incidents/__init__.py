"""The last stage: one incident for each cause of trouble."""
