"""Finding a server on PATH that is new enough for the embedded store. The set-up scripts and tests use this too."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from runfold.errors import Unavailable

OLDEST_VERSION = 7

_HOW_TO_INSTALL = (
    "run `brew install redis`"
    if sys.platform == "darwin"
    else "run `conda install -c conda-forge valkey-server`, or `sudo apt-get install redis-server` (on Ubuntu 22.04, "
    "after adding Redis's own repository: see https://redis.io/docs/latest/operate/oss_and_stack/install/)"
)


def server_program() -> Path:
    """Find a redis-server or valkey-server that is new enough, or raise `Unavailable`.

    Redis is preferred wherever the two are on PATH, since Valkey cannot load what Redis 7.4 or later saved.
    """
    trouble = "redis-server is not installed"
    for name in ("redis-server", "valkey-server"):
        for program in filter(None, (shutil.which(name, path=folder) for folder in os.get_exec_path())):
            said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
            version = re.search(r" v=((\d+)\S*)", said.stdout)
            if version and int(version[2]) >= OLDEST_VERSION:
                return Path(program).absolute()
            found = f"is {version[1]}" if version else "does not run"
            trouble = f"{program} {found}, and Runfold needs Redis {OLDEST_VERSION}.0 or later, or Valkey"
    raise Unavailable(f"{trouble}: {_HOW_TO_INSTALL}")
