"""A typed client for the HTTP API.

What to ask, and what the answer means, is written once with no I/O. The two clients only carry it out.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runfold.client.clients import AsyncClient, Client
    from runfold.client.publishing import EventsRejected

__all__ = ["AsyncClient", "Client", "EventsRejected"]


def __getattr__(name: str) -> object:
    """The clients load every query, which a bare `Connection` does without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'publishing' if name == 'EventsRejected' else 'clients'}"), name)
