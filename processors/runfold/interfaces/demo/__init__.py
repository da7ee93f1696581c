"""A throwaway Runfold, and a generated day of pipelines to show in it."""
