"""A typed client for the HTTP API.

What to ask, and what the answer means, is written once with no I/O. The two clients only carry it out.
"""

from runfold.client.clients import AsyncClient, Client
from runfold.client.publishing import EventsRejected

__all__ = ["AsyncClient", "Client", "EventsRejected"]
