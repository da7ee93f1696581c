"""Where the private Redis and SQLite keep their files."""

from pathlib import Path


def store_folder(data_dir: Path) -> Path:
    return data_dir.expanduser().absolute() / "store"
