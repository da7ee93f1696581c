import pytest

from runfold.client import Client
from tests.kafka.deployment import histories
from tests.oracle import AT, POLICIES


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"redis_url": None})


def held(runfold):
    return [
        runfold.run(*words).stdout for words in (("export", "--at", AT.isoformat()), ["events"], ("policies", "show"))
    ]


def test_a_backup_of_a_running_store_restores_whole_and_the_former_store_is_kept(runfold, settings, tmp_path):
    (tmp_path / "policies.toml").write_text(POLICIES)
    runfold.run("policies", "apply", tmp_path / "policies.toml")
    server = runfold.serve()
    with Client(server.url) as client:
        client.submit(histories([1]))
        before = held(runfold)
        runfold.run("backup", tmp_path / "backup")
        client.submit(histories([2]))
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "backup").iterdir()} == {0o600}
    later = runfold.run("events").stdout
    assert "is not empty" in runfold.run("backup", tmp_path / "backup", check=False).stderr
    assert "is in use" in runfold.run("restore", tmp_path / "backup", check=False).stderr
    server.stop()

    runfold.run("restore", tmp_path / "backup")
    assert held(runfold) == before
    [former] = settings.data_dir.glob("before-restore-*")
    assert runfold.run("events", "--data-dir", former).stdout == later != before[1]


@pytest.mark.parametrize("damaged", ["*.rdb", "*.sqlite"])
def test_a_damaged_backup_changes_nothing(runfold, settings, tmp_path, damaged):
    runfold.run("publish", input=b"\n".join(histories([1])), text=False)
    runfold.run("backup", tmp_path / "backup")
    [file] = (tmp_path / "backup").glob(damaged)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    result = runfold.run("restore", tmp_path / "backup", check=False)
    assert (result.returncode, "backup" in result.stderr) == (2, True), result.stderr
    assert [path.name for path in settings.data_dir.iterdir()] == ["store"]
