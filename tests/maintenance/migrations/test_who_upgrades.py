"""An upgrade is for good, so it is neither done in passing under an older release nor without a way back."""

import json

import httpx
import pytest

from runfold.errors import InvalidInput
from runfold.maintenance.migrations import upgrade_if_unused
from runfold.settings import Settings
from runfold.storage.redis.store import FORMAT, Store
from tests.maintenance.migrations.stores import SavedStore
from tests.support.folding import run_event


@pytest.fixture(params=["release", "release_2"])
def former(request):
    return request.getfixturevalue(request.param)


def run_ids(runfold, **options):
    return [run["id"] for run in json.loads(runfold.run("runs", "--json", **options).stdout)["items"]]


def test_a_reading_command_leaves_the_store_to_an_older_server_and_then_keeps_a_copy(former, runfold, tmp_path):
    runfold.settings = Settings(data_dir=tmp_path)
    server = runfold.serve(env=former.env)

    def post(run_id):
        return httpx.post(f"{server.url}/api/v1/lineage", json=run_event(run_id, "FAIL", 0), trust_env=False).is_success

    assert post("first")
    refused = runfold.run("runs", check=False)
    assert (refused.returncode, "`runfold upgrade`" in " ".join(refused.stderr.split())) == (2, True)
    assert post("second")
    server.stop()

    assert run_ids(runfold) == ["second", "first"]
    copy = Settings(data_dir=tmp_path / "before-upgrade-runfold")
    assert run_ids(runfold, settings=copy, env=former.env) == ["second", "first"]


def test_where_redis_hides_its_clients_the_upgrade_must_be_asked_for(own_redis, own_settings, runfold):
    SavedStore(2).restore(own_settings)
    own_redis.client().execute_command("ACL", "SETUSER", "default", "-@dangerous", "+info")
    with pytest.raises(InvalidInput, match="may be using it"), Store.open(own_settings, upgrade_if_unused):
        pass
    assert runfold.run("upgrade", settings=own_settings).stdout == f"The store is in format {FORMAT}.\n"
    assert run_ids(runfold, settings=own_settings)
