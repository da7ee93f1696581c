"""One try at sending an alert. Addresses are secrets, so no error here quotes one."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import httpx
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from pydantic_core import to_json
from standardwebhooks import Webhook

from runfold.interfaces.alerts.config import Destination
from runfold.interfaces.alerts.messages import Alert

Send = Callable[[Alert], None]

_TIMEOUT_SECONDS = 15
# Apprise escapes a body for each service, but passes some of them the title as it is.
_NO_MARKUP = str.maketrans("<>[]`", "\u2039\u203a()'")


class NotDelivered(Exception):
    pass


def silence_libraries() -> None:
    """They log the addresses that they call."""
    for name in ("apprise", "httpx", "httpcore", "urllib3"):
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]


@contextmanager
def sender(rule: str, destination: Destination) -> Iterator[Send]:
    if destination.webhook and destination.secret:
        signer = Webhook(destination.secret.get_secret_value())
        with httpx.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=False) as http:
            yield partial(_post, http, destination.webhook.get_secret_value(), signer, rule)
    elif destination.apprise:
        # With no deadline of its own, Apprise sends on this thread and not on a pool that destinations share.
        asset = AppriseAsset(
            app_id="Runfold", async_mode=False, service_timeout=0, http_redirects=False, interpret_emojis=False
        )
        yield partial(_notify, Apprise(Apprise.instantiate(destination.apprise.get_secret_value(), asset), asset))


def _post(http: httpx.Client, url: str, signer: Webhook, rule: str, alert: Alert) -> None:
    data = {"rule": rule, "title": alert.title, "body": alert.body, "change": alert.change, "run": alert.run}
    content = to_json({"type": alert.type, "timestamp": alert.at, "data": data}).decode()
    message_id, now = f"{rule}_{alert.id}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message_id, now, content),
    }
    try:
        with http.stream("POST", url, content=content, headers=headers) as response:
            if not response.is_success:
                raise NotDelivered(f"it answered HTTP {response.status_code}")
    except httpx.HTTPError as error:
        raise NotDelivered(type(error).__name__) from None


def _notify(apprise: Apprise, alert: Alert) -> None:
    title, body = _no_mentions(alert.title.translate(_NO_MARKUP)), _no_mentions(alert.body)
    kind = NotifyType.FAILURE if alert.trouble else NotifyType.INFO
    if not apprise.notify(body, title, kind, body_format=NotifyFormat.TEXT):
        raise NotDelivered("Apprise could not send it; try the URL with `apprise -vv -b test URL`")


def _no_mentions(text: str) -> str:
    """Several chat services ring for a bare `@everyone`. A zero-width space stops that."""
    return text.replace("@", "@\u200b")
