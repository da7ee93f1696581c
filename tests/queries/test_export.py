"""Real producers' events give the same views as they did in the previous release."""

from benchmarks import releases
from benchmarks.lab import Lab
from tests.support.exporting import exports


def test_each_recorded_stream_exports_what_it_did_in_the_previous_release(settings, redis_url, shared_events):
    prefix, folder = settings.redis_prefix, str(shared_events)
    before = Lab().trial(releases.previous(), exports, redis_url, f"{prefix}-before", folder)
    now = exports(None, redis_url, f"{prefix}-now", folder)
    assert before and all(before.values())
    for stream, views in before.items():
        assert now[stream] == views, stream
