"""Logs on standard error: one line a record, with no secrets and no control characters."""

import json
import logging
from datetime import UTC, datetime

from runfold.printable import visible
from runfold.settings import Settings


class _Lines(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._settings.without_secrets(record.getMessage()),
        }
        if record.exc_info:
            fields["exception"] = self._settings.without_secrets(self.formatException(record.exc_info))
        if self._settings.log_format == "json":
            return json.dumps(fields)
        return visible(" ".join(fields.values()))


def configure_logging(settings: Settings) -> None:
    """Log Runfold's messages from `info` up, and libraries' from `warning` up, since some log URLs with secrets."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("runfold").setLevel(logging.INFO)
    if "debug" in settings.kafka_config():
        logging.getLogger("librdkafka").setLevel(logging.DEBUG)
