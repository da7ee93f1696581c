"""Real producers' events, from a folder of JSON Lines files, repeated as if their pipelines ran every day."""

import json
import math
import re
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b

_DATE = re.compile(rb"(?<!\d)20\d\d-[01]\d-[0-3]\d(?=[T ]\d\d)")
_END_OF_UUID = re.compile(rb"(?<=-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]{12}")


def days(folder, count):
    """Return the events of one day, and then those of enough days to give `count` more. The last day is yesterday."""
    streams = [path.read_bytes().splitlines() for path in sorted(folder.glob("*.jsonl"))]
    if not (a_day := sum(map(len, streams))):
        raise ValueError(f"{folder} has no events in .jsonl files")
    today = datetime.now(UTC).date()
    dates = [today - timedelta(days=ago) for ago in range(1 + math.ceil(count / a_day), 0, -1)]
    return [[payload for stream in streams if stream for payload in _on(day, stream)] for day in dates]


def _on(day, stream):
    """Move a stream so that it ends on this day, and give its runs new ids."""
    shift = day - max(date.fromisoformat(json.loads(payload)["eventTime"][:10]) for payload in stream)

    def moved(found):
        return str(date.fromisoformat(found[0].decode()) + shift).encode()

    def renewed(found):
        return blake2b(found[0] + str(day).encode(), digest_size=6).hexdigest().encode()

    return [_END_OF_UUID.sub(renewed, _DATE.sub(moved, payload)) for payload in stream]
