"""A real redis-server on a loopback port."""

import shutil

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from runfold.storage.redis.program import server_program
from tests.support.ports import free_port, is_listening
from tests.support.processes import Process, temporary_folder
from tests.support.server import Server


class RedisServer(Server):
    """`with RedisServer("--appendonly", "yes") as server:` starts it, and removes it with its `folder` afterwards.

    It saves nothing unless the arguments say so. A restart keeps the port and the folder.
    """

    def __init__(self, *arguments, port=None, config=""):
        self.arguments = list(arguments)
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.folder = temporary_folder("redis")
        self.process = None
        (self.folder / "redis.conf").write_text(f'bind 127.0.0.1\nport {self.port}\nsave ""\n{config}\n')

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 0), **options)

    def start(self):
        self.process = Process([server_program(), self.folder / "redis.conf", *self.arguments], cwd=self.folder)
        # The log works whatever TLS or password the arguments set, and comes after the data has loaded.
        ready = ("Ready to accept connections", "Sentinel ID is")
        self.process.wait_until(lambda: any(line in self.process.log for line in ready) and is_listening(self.port))
        return self

    def stop(self):
        self.process.stop()

    def kill(self):
        self.process.kill()

    def close(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
