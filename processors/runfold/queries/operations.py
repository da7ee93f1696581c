"""Queries about Runfold itself. They need more than views, so `Queries` answers them."""

from runfold.queries.declaring import Query
from runfold.queries.parameters import Judged, NoParameters, Paged
from runfold.views.common import Page
from runfold.views.rejects import Reject
from runfold.views.status import Status

status = Query("status", NoParameters, Status, "The workers, their lag and the store.")
reject_list = Query("rejects", Paged, Page[Reject], "Newest first.")
export = Query("export", Judged, bytes, "Every view as JSON Lines. It streams, so each source has a method for it.")
