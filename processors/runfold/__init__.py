"""Runfold folds OpenLineage events into views that are right in any order."""
