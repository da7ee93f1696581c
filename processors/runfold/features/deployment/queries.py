"""Queries about Runfold itself. They need more than views, so `Queries` answers them."""

from runfold.engine.models import Page
from runfold.engine.queries import Query
from runfold.features.deployment.models import Reject, Status
from runfold.features.parameters import Judged, NoParameters, Paged

export = Query("export", Judged, bytes, "Every view as JSON Lines. It streams, so each source has a method for it.")


class DeploymentQueries:
    rejects = Query("rejects", Paged, Page[Reject], "Newest first.")
    status = Query("status", NoParameters, Status, "The workers, their lag and the store.")
