"""Reading views from a store."""

from runfold.queries.datasets import DatasetFilter
from runfold.queries.queries import Queries
from runfold.queries.runs import RunFilter

__all__ = ["DatasetFilter", "Queries", "RunFilter"]
