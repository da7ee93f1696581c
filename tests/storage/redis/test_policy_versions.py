OLD, NEW = "# old", "# new"


def test_an_old_copy_never_replaces_newer_policies(store):
    assert store.saved_policies() is None
    store.save_policies(OLD)
    old = store.saved_policies()
    store.save_policies(NEW)
    new = store.saved_policies()
    store.save_policies(*old)
    assert store.saved_policies() == new == (NEW, new.version)


def test_applied_policies_outrank_a_copy_from_a_fast_clock(store):
    ahead = 4_000_000_000_000_001
    store.save_policies(OLD, ahead)
    assert store.saved_policies() == (OLD, ahead)
    store.save_policies(NEW)
    assert store.saved_policies() == (NEW, ahead + 1)


def test_policies_from_format_1_come_back_to_an_empty_store(store):
    store.save_policies(OLD, 0)
    assert store.saved_policies() == (OLD, 0)
