"""Two ways to run one Apache Kafka node: from its jars, or from its image where a Docker engine answers."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import Process, temporary_folder

KAFKA_VERSION = "4.1.1"
CLUSTER_ID = "cnVuZm9sZC10ZXN0LWthZg"

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>runfold</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{version}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""
_QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def docker_answers():
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def kafka_jars(version=KAFKA_VERSION):
    """The folder of Kafka's jars, which Maven fetches once into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "runfold"
    cache.mkdir(parents=True, exist_ok=True)
    jars = cache / f"kafka-{version}"
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            with tempfile.TemporaryDirectory(dir=cache) as project:
                Path(project, "pom.xml").write_text(_POM.format(version=version))
                _run(["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies"], cwd=project)
                Path(project, "target", "dependency").rename(jars)
    return jars


def java(heap, version=KAFKA_VERSION):
    """The command that runs one of Kafka's classes."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", f"-Xmx{heap}", *_QUICK_START, quiet, "-cp", f"{kafka_jars(version)}/*"]


def write_properties(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


def _run(command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{command[0]} ended with {result.returncode}:\n{result.stdout[-4000:]}")


class JarRuntime:
    listen_host = "127.0.0.1"

    def __init__(self, properties, ports, heap):
        self._java = java(heap)
        self._folder = temporary_folder("kafka")
        properties = properties | {"log.dirs": self._folder / "data"}
        self._config = write_properties(self._folder / "server.properties", properties)
        self._process = None

    def start(self):
        if self._process is None:
            _run([*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config])
        self._process = Process([*self._java, "kafka.Kafka", self._config], cwd=self._folder)

    def is_running(self):
        return self._process.poll() is None

    def log(self):
        return self._process.log

    def stop(self):
        self._process.stop(timeout=60)

    def kill(self):
        self._process.kill()

    def close(self):
        if self._process:
            self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


class ContainerRuntime:
    listen_host = "0.0.0.0"  # Inside the container. Its ports are published on loopback only.

    def __init__(self, properties, ports, heap):
        from testcontainers.core.container import DockerContainer

        self._definition = DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
        self._definition.with_env("CLUSTER_ID", CLUSTER_ID).with_env("KAFKA_HEAP_OPTS", f"-Xmx{heap}")
        for name, value in properties.items():
            variable = name.upper().replace("_", "__").replace("-", "___").replace(".", "_")
            self._definition.with_env(f"KAFKA_{variable}", str(value))
        for port in ports:
            self._definition.with_bind_ports(port, ("127.0.0.1", port))
        self._container = None

    def start(self):
        if self._container is None:
            self._container = self._definition.start().get_wrapped_container()
        else:
            self._container.start()

    def is_running(self):
        self._container.reload()
        return self._container.status in ("created", "running")

    def log(self):
        return self._container.logs().decode(errors="replace")

    def stop(self):
        self._container.stop(timeout=60)

    def kill(self):
        self._container.kill()
        self._container.wait()

    def close(self):
        if self._container:
            self._definition.stop()
