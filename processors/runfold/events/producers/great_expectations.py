"""Great Expectations reports its results in a facet of its own, which has the shape of the standard one."""

from runfold.events.producers.dialect import Dialect
from runfold.events.wire import Assertions

DIALECT = Dialect(dataset_facets={"greatExpectations_assertions": Assertions})
