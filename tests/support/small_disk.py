"""A file system that is small enough to fill. Only its holder and the commands that `enter` it can see it."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_PIECE_BYTES = 4 << 20
_MOUNT = 'mount -t tmpfs -o size="$1"m tmpfs "$0" && echo mounted && exec cat'


class SmallDisk:
    def __init__(self, holder, folder):
        self._holder = holder
        self.path = Path(f"/proc/{holder.pid}/root{folder}")
        """The way to its files from outside."""

    @classmethod
    def mount(cls, folder, mebibytes):
        """None where this user cannot mount one. It goes with this process at the latest."""
        if sys.platform != "linux":
            return None
        as_user = ["--map-current-user", "--keep-caps"] if os.getuid() else []
        command = ["unshare", "--mount", *as_user, "sh", "-c", _MOUNT, folder, str(mebibytes)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        holder = subprocess.Popen(command, start_new_session=True, **pipes)
        if holder.stdout.readline():
            return cls(holder, folder)
        holder.communicate()
        return None

    def enter(self, user):
        """What to put before a command. Root runs it as `user`, an entry of the password database."""
        who = ["--user", "--preserve-credentials"] if os.getuid() else ["-S", user.pw_uid, "-G", user.pw_gid]
        return ["nsenter", "--target", str(self._holder.pid), "--mount", *map(str, who)]

    @contextmanager
    def full(self):
        """Give what takes any room that has come free since."""

        def top_up():
            while free := shutil.disk_usage(self.path).free:
                try:  # A piece at a time, since another writer may take a block meanwhile.
                    os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), min(free, _PIECE_BYTES))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

        with (self.path / "ballast").open("wb") as ballast:
            try:
                top_up()
                yield top_up
            finally:
                ballast.truncate(0)

    def close(self):
        self._holder.communicate()
