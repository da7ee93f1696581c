"""Queries about Runfold itself. They need more than views, so `Queries` answers them."""

from typing import Annotated

from runfold.engine.models import Page
from runfold.engine.queries import Query
from runfold.queries.deployment.models import Reject, Status
from runfold.queries.parameters import Judged, NoParameters, Paged, Parameters, Time, about


class WhichEvents(Parameters, kw_only=True):
    run: Annotated[str | None, about("Only this run's.", "Id")] = None
    namespace: Annotated[str | None, about("The job's namespace.")] = None
    job: Annotated[str | None, about("Only this job's. It needs the namespace too.", "Name")] = None
    since: Annotated[Time, about("Only with an eventTime at or after this RFC 3339 time.", "Time")] = None
    until: Annotated[Time, about("Only with an eventTime before this RFC 3339 time.", "Time")] = None


export = Query("export", Judged, bytes, "Every view as JSON Lines. It streams, so each source has a method for it.")
events = Query("events", WhichEvents, bytes, "Archived events as JSON Lines. It streams too.")


class DeploymentQueries:
    rejects = Query("rejects", Paged, Page[Reject], "Newest first.")
    status = Query("status", NoParameters, Status, "The workers, their lag and the store.")
