"""Replay journals."""

from tests.oracle.compare import Mentions


def execution_of(event):
    return event.facets["runfold_journal"].get("execution") or event.run_id


def journal_views(events):
    reports = {}
    for event in events:
        if event.run_id and "runfold_journal" in event.facets:
            reports.setdefault(execution_of(event), []).append(event.facets["runfold_journal"])
    return [journal_view(execution, facets) for execution, facets in reports.items()]


def journal_view(execution, facets):
    versions, steps = {}, {}
    for facet in facets:
        attempt = facet["attempt"]
        versions[attempt] = facet.get("version") or versions.get(attempt)
        for entry in facet["entries"]:
            steps[entry["seq"], attempt] = {"step": entry["step"], "activity": entry["activity"]}

    first, divergence = {}, None
    for (seq, attempt), found in sorted(steps.items()):
        original = first.setdefault(seq, attempt)
        wanted = steps[seq, original]
        if found != wanted and divergence is None:
            words = (execution, versions[original], versions[attempt], wanted["activity"], found["activity"])
            divergence = {
                "seq": seq,
                "attempt": attempt,
                "kind": "completion_order" if wanted["step"] == found["step"] == "completed" else "request_order",
                "expected": wanted,
                "found": found,
                "message": Mentions(tuple(filter(None, words))),
            }
    has_gap = any(seq > 0 and (seq - 1, attempt) not in steps for seq, attempt in steps)
    return {
        "execution": execution,
        "version": versions[min(versions)],
        "attempts": [{"attempt": attempt, "version": versions[attempt]} for attempt in sorted(versions)],
        "entries": [
            steps[seq, attempt] | {"seq": seq, "attempt": attempt, "version": versions[attempt]}
            for seq, attempt in first.items()
        ],
        "verdict": "diverged" if divergence else "incomplete" if has_gap else "consistent",
        "divergence": divergence,
    }


def diverged_at(events):
    """Execution -> when its diverging entry was reported."""
    found = {}
    for view in journal_views(events):
        for event in events if view["divergence"] else []:
            facet, entry = event.run_id and event.facets.get("runfold_journal"), view["divergence"]
            is_its_attempt = facet and (execution_of(event), facet["attempt"]) == (view["execution"], entry["attempt"])
            if is_its_attempt and any(each["seq"] == entry["seq"] for each in facet["entries"]):
                found[view["execution"]] = event.at
    return found
