from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, run_event


def test_names_that_were_joined_do_not_crowd_out_another_loader(store):
    deliver(
        store,
        run_event("load", "COMPLETE", 0, job="loader", inputs=["source"], outputs=["table"]),
        run_event("refresh", "COMPLETE", 1, outputs=["source"]),
        *(run_event(f"r{at}", "COMPLETE", 2 + at, f"export_{at}", outputs=["table"]) for at in range(200)),
    )
    store.save_policies('[[same]]\njob = { name = "export_*" }\nas = { name = "export" }')
    settle(store)
    assert Queries(store).dataset(NAMESPACE, "table").changes == ["upstream_data_changed"]
