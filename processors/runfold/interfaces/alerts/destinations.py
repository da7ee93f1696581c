"""One try at sending an alert, cut to what its service takes. Addresses are secrets, so no error here quotes one."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import httpx
from apprise import Apprise, AppriseAsset
from pydantic_core import to_json, to_jsonable_python
from standardwebhooks import Webhook

from runfold.client.addresses import http_client
from runfold.interfaces.alerts.alert import Alert
from runfold.interfaces.alerts.chat import Chat
from runfold.interfaces.alerts.config import Destination
from runfold.interfaces.alerts.pagers import alertmanager, pager_for
from runfold.interfaces.alerts.text import cut, fitted
from runfold.times import SECOND, micros

Send = Callable[[Alert], None]

LARGEST_WEBHOOK_BYTES = 64 * 1024

_TIMEOUT_SECONDS = 15
_LONGEST_WEBHOOK_BODY = 8_000
_CUTS = ((100, 4_096), (20, 2_000), (5, 500), (1, 100))
"""Ever tighter limits on the items of a list and the characters of a text. Any alert fits under the last pair."""
_NOT_ABOUT_THE_MESSAGE = (401, 407, 408, 425, 429)
# Apprise gives no status, but most of its services log one in this form.
_LOGGED_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")


class NotDelivered(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Refused(Exception):
    """The destination refused the alert, and may well refuse it again, so other alerts should not wait for it."""


def silence_libraries() -> None:
    """Turn off the logs of the libraries that send alerts, because they log addresses, which are secrets."""
    for name in ("apprise", "httpx", "httpcore", "urllib3"):
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]


@contextmanager
def sender(rule: str, destination: Destination, mention: str | None = None) -> Iterator[Send]:
    """Yield a function that tries once to send an alert, and raises `NotDelivered` or `Refused` if it fails."""
    if destination.webhook and destination.secret:
        signer = Webhook(destination.secret.get_secret_value())
        requests = partial(_signed, destination.webhook.get_secret_value(), signer, rule, mention)
    elif destination.alertmanager:
        requests = partial(alertmanager, destination.alertmanager.get_secret_value())
    else:
        # With no deadline of its own, Apprise sends on this thread and not on a pool that destinations share.
        asset = AppriseAsset(
            app_id="Runfold", async_mode=False, service_timeout=0, http_redirects=False, interpret_emojis=False
        )
        service = destination.apprise and Apprise.instantiate(destination.apprise.get_secret_value(), asset)
        assert service
        endpoint = destination.endpoint.get_secret_value() if destination.endpoint else None
        if (pager := pager_for(service, endpoint)) is None:
            yield partial(_notify, Chat(service, asset, mention))
            return
        requests = partial(pager)
    with http_client(httpx.Client, timeout=_TIMEOUT_SECONDS, follow_redirects=False) as http:
        yield partial(_send, http, requests)


def _failure(status: int, retry_after: float | None = None) -> NotDelivered | Refused:
    cause = f"It answered HTTP {status}"
    is_final = httpx.codes.is_client_error(status) and status not in _NOT_ABOUT_THE_MESSAGE and retry_after is None
    return Refused(cause) if is_final else NotDelivered(cause, retry_after or 0)


def _seconds(retry_after: str) -> float | None:
    """Convert a Retry-After header, which holds either a number of seconds or a date, to the seconds to wait."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip(), re.ASCII):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0, micros(parsedate_to_datetime(retry_after)) - micros(datetime.now(UTC))) / SECOND
    return None


def _shortened(value: Any, items: int, characters: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(one, items, characters) for key, one in value.items()}
    if isinstance(value, list):
        return [_shortened(one, items, characters) for one in value[:items]]
    return cut(value, characters) if isinstance(value, str) else value


def _payload(rule: str, mention: str | None, alert: Alert) -> bytes:
    body = fitted(alert.body, _LONGEST_WEBHOOK_BODY)
    whole = to_jsonable_python({"change": alert.change, "run": alert.run, "incidents": alert.incidents})

    def payload(views: dict[str, Any]) -> bytes:
        data = {"rule": rule, "title": alert.title, "body": body, **views, "truncated": views is not whole}
        data |= {"links": alert.links, "mention": mention if alert.trouble else None}
        return to_json({"type": alert.type, "timestamp": alert.at, "data": data})

    content = payload(whole)
    for items, characters in _CUTS:
        if len(content) > LARGEST_WEBHOOK_BYTES:
            content = payload(_shortened(whole, items, characters))
    return content


def _signed(url: str, signer: Webhook, rule: str, mention: str | None, alert: Alert) -> Iterator[httpx.Request]:
    content = _payload(rule, mention, alert).decode()
    message_id, now = f"{rule}_{alert.id}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message_id, now, content),
    }
    yield httpx.Request("POST", url, content=content, headers=headers)


def _send(http: httpx.Client, requests: Callable[[Alert], Iterator[httpx.Request]], alert: Alert) -> None:
    try:
        for one in requests(alert):
            # The client adds its timeout and its own headers.
            with http.stream(one.method, one.url, content=one.content, headers=one.headers) as response:
                if not response.is_success:
                    raise _failure(response.status_code, _seconds(response.headers.get("retry-after", "")))
    except httpx.HTTPError as error:
        raise NotDelivered(f"It did not answer: {type(error).__name__}") from None
    except (httpx.InvalidURL, UnicodeError):  # One mistyped key must not stop the alerts of every destination.
        raise NotDelivered("Its address or key has a character that a request cannot carry") from None


def _notify(chat: Chat, alert: Alert) -> None:
    if not (result := chat.notify(alert)):
        if statuses := _LOGGED_STATUS.findall("\n".join(entry.message for entry in result.logs())):
            raise _failure(int(statuses[-1]))
        raise NotDelivered("Apprise could not send it: try the URL with `apprise -vv -b test URL`")
