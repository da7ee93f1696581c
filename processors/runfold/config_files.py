"""Reading a file that a person wrote: policies, or alert rules."""

from io import BytesIO, TextIOWrapper
from pathlib import Path

from runfold.errors import InvalidInput

_LARGEST_BYTES = 1 << 20


def read_config(path: Path) -> str:
    """With no byte-order mark, and with plain line ends."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
        if len(content) > _LARGEST_BYTES:
            raise InvalidInput(f"{path} is larger than the limit of {_LARGEST_BYTES >> 20} MiB")
        return TextIOWrapper(BytesIO(content), "utf-8-sig").read()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
