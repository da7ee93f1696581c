import subprocess
import sys

import pytest

from runfold.settings import Settings
from tests.support import environment

# Writes until the store fails, then makes room if it can, and shows that nothing acknowledged was lost.
FILL = """
import os, time
from runfold.errors import Unavailable
from runfold.settings import Settings
from runfold.storage.redis.store import Store
ballast = Settings().data_dir / "ballast"
ballast.write_bytes(bytes(400_000))
with Store.open(Settings()) as store:
    try:
        for written in range(100):
            store.write(("RPUSH", "filler", os.urandom(100_000)))
    except Unavailable as error:
        print(error)
    ballast.unlink()
    for _ in range(200):
        try:
            store.write(("SET", "small", "write"))
            assert store.command("LLEN", "filler") == written
            break
        except Unavailable:
            time.sleep(0.05)
    else:
        raise SystemExit("The store did not come back")
"""


def fill(folder, *wrapper):
    command = [*wrapper, sys.executable, "-B", "-c", FILL]
    done = subprocess.run(command, env=environment(Settings(data_dir=folder)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_full_disk_is_named(tmp_path):
    small_disk = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"', tmp_path
    if sys.platform != "linux" or subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a private file system")
    assert f"cannot write to the disk mounted at {tmp_path}, which has 0." in fill(tmp_path, *small_disk)


def test_a_file_size_limit_names_the_disk_too(tmp_path):
    assert "cannot write to the disk mounted at /" in fill(tmp_path, "sh", "-c", 'ulimit -f 2048 && exec "$@"', "sh")
