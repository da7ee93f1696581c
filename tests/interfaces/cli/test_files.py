import gzip
import json
import tracemalloc
from codecs import BOM_UTF8

import pytest

from runfold.errors import InvalidInput
from runfold.events import files
from runfold.events.files import MOST_STRAYS, read_events
from tests.interfaces.cli.events import json_lines, named, run_event

EVENTS = [
    run_event("a", 'braces }{ ][ and "quotes" \\', inputs=[named("é 🙂"), named("b")]),
    run_event("b", "job", "FAIL", {"errorMessage": {"message": "one\ntwo"}}),
    run_event("c", facets={"ignored": {"ratio": float("nan")}}, outputs=[named("b")]),
]
CLEAN = json_lines(EVENTS)
COMPACT = CLEAN.splitlines()
TABLE, BLANK = {"namespace": "shop", "name": "orders"}, {"namespace": "shop", "name": " "}
PRETTY = [json.dumps(event, indent=2, ensure_ascii=False).encode() for event in EVENTS]
SAVED_AS = {
    "BOM and CRLF": BOM_UTF8 + CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "blank lines and no last newline": b"\n\n" + b"\n \t\n\n".join(COMPACT),
    "files joined with their BOMs": b"".join(BOM_UTF8 + line + b"\n" for line in COMPACT),
    "objects on one line": b"".join(COMPACT),
    "pretty objects": b"\n".join(PRETTY),
    "pretty objects back to back": b"".join(PRETTY),
    "array": json.dumps(EVENTS).encode(),
    "array with an event a line": b"[\n" + b",\n".join(COMPACT) + b"\n]\n",
    "pretty array": BOM_UTF8 + json.dumps(EVENTS, indent="\t").encode().replace(b"\n", b"\r\n"),
    "unindented array": json.dumps(EVENTS, indent=0).encode(),
    "several arrays": b"[]\n" + json_lines([EVENTS[:2], EVENTS[2:]]),
    "Marquez's list": json.dumps({"events": EVENTS, "totalCount": 3}, indent=2).encode(),
    "kcat -J": json_lines({"topic": "t", "offset": 0, "key": None, "payload": line.decode()} for line in COMPACT),
    "Spark's log": b":: loading settings ::\n"
    + b"".join(b"26/03/01 06:00:00 INFO ConsoleTransport: %b\n{1: 2}\n" % line for line in COMPACT),
    "Airflow's log": b"".join(b"[2026-03-01T06:00:00] {console.py:29} INFO - %b [x]\r\n" % line for line in COMPACT),
    "Airflow 3's log": json_lines(
        {"level": "info", "event": text.decode(), "logger": "task"}
        for line in COMPACT
        for text in (b"Go {1}", line, b"")
    ),
    "another log in JSON": json_lines({"level": 20, "message": f"Sent {line.decode()}"} for line in COMPACT),
    "a log with CR and a shared line": b"INFO %b\rINFO %bINFO %b" % tuple(COMPACT),
    "Python's log in gzip": gzip.compress(b"".join(b"INFO:openlineage.client:%b\n" % line for line in COMPACT)),
    "gzip": gzip.compress(CLEAN),
    "gzip members": b"".join(gzip.compress(line + b"\n") for line in COMPACT),
}


@pytest.fixture
def split(tmp_path):
    def payloads(content):
        (tmp_path / "events").write_bytes(content)
        return [found.payload for found in read_events(str(tmp_path / "events"))]

    return payloads


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_export(cli, form):
    assert cli("publish", cli.file(SAVED_AS[form])).stdout == "Published 3 events.\n"
    clean = {"RUNFOLD_REDIS_PREFIX": cli.env["RUNFOLD_REDIS_PREFIX"] + "-clean"}
    cli("publish", cli.file(CLEAN), env=clean)
    assert cli("export").stdout_bytes == cli("export", env=clean).stdout_bytes != b""


@pytest.mark.parametrize("events", [COMPACT, PRETTY], ids=["lines", "pretty"])
def test_an_event_cut_anywhere_costs_only_itself(split, events):
    for length in range(1, len(events[0])):
        cut = events[0][:length]
        assert split(b"\n".join([events[1], cut, events[2], events[1]])) == [events[1], cut.rstrip(), *events[2:0:-1]]


def test_a_line_that_lost_its_start_costs_only_itself(split):
    for start in range(1, len(COMPACT[0])):
        first, *_, last = split(b"\n".join([COMPACT[1], COMPACT[0][start:], COMPACT[2]]))
        assert (first, last) == (COMPACT[1], COMPACT[2])


@pytest.mark.parametrize("form", ["BOM and CRLF", "objects on one line", "array", "pretty array", "unindented array"])
def test_where_a_read_ends_makes_no_difference(tmp_path, monkeypatch, form):
    (tmp_path / "events").write_bytes(SAVED_AS[form])
    whole = list(read_events(str(tmp_path / "events")))
    assert len(whole) == 3
    for size in range(4, 400):
        monkeypatch.setattr(files, "_CHUNK_BYTES", size)
        monkeypatch.setattr(files, "_FIRST_LOOK_BYTES", size)
        assert list(read_events(str(tmp_path / "events"))) == whole


@pytest.mark.parametrize("between", [b", ", b",\n"])
def test_an_event_keeps_its_bytes_and_its_neighbours_whether_or_not_it_is_json(split, between):
    values = [b"1" * 5_000, b"1.10e2", b"NaN", b"-Infinity", b'"\\ud800"', b'"\xe9"', b"oops", b'"a\tb"', b"1"]
    events = [b'{"eventType": "START", "eventTime": "", "value": %b}' % value for value in values]
    assert [payload.rstrip(b",") for payload in split(b"[" + between.join(events) + b"]")] == events


def test_bad_lines_are_named_and_the_good_ones_count(cli):
    lines = [COMPACT[0], COMPACT[1][:70], b"", b"[INFO] done", COMPACT[1], b'[null, "a,b", %b, {}]' % COMPACT[2]]
    path = cli.file(b"\n".join(lines))
    result = cli("publish", path, code=1)
    origins = [f"{path}:{place}" for place in ("2", "4", "6", "6#2", "6#4")]
    assert [line.partition(": ")[0] for line in result.stderr.splitlines()] == origins
    assert result.stdout == "Published 3 events, rejected 5.\n"
    assert sorted(one["origin"] for one in cli.json("rejects")["items"]) == origins
    assert len(cli.json("runs")["items"]) == 3


@pytest.mark.parametrize(
    ("content", "code", "cause", "runs"),
    [
        (CLEAN.decode().encode("utf-16"), 2, "UTF-16", 0),
        (CLEAN.decode().encode("utf-16-le"), 2, "UTF-16", 0),
        (b"\n".join(PRETTY).replace("é".encode(), b"\xe9"), 1, "UTF-8", 2),
        (gzip.compress(CLEAN)[:-6], 2, "cut short", 3),
        (json.dumps(EVENTS).encode()[:-1], 2, "never closed", 3),
        (b'{"a":' * 100_000 + b"\n" + CLEAN, 1, ":1: ", 3),
        (b"", 2, "is empty", 0),
        (b'{"events": []}\n[]\n', 2, "has no events", 0),
        (b"06:00:00 INFO Starting\n", 2, "a log with no events", 0),
        (b"INFO %b\nINFO %b\n" % (COMPACT[0][:-9], COMPACT[1]), 1, ":1: not JSON", 1),
        (json.dumps({"events": [EVENTS[0], {}]}).encode(), 1, ":1#2: ", 1),
        (CLEAN + json_lines([run_event("d", " ")]), 1, ":4: its job has an empty `name`", 3),
        (CLEAN + json_lines([{"eventTime": "2026-03-01T06:00:00Z", "dataset": BLANK}]), 1, ":4: its dataset has an", 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gets_a_message_naming_the_cause(cli, content, code, cause, runs):
    assert cause in cli("publish", cli.file(content), code=code).stderr
    assert len(cli.json("runs")["items"]) == runs


@pytest.mark.parametrize(
    ("parent", "root", "runs"), [(BLANK, TABLE, {"task"}), (TABLE, BLANK, {"task", "parent"})], ids=["parent", "root"]
)
def test_an_ancestor_with_a_blank_name_is_left_out_with_a_warning(cli, parent, root, runs):
    facet = {"run": {"runId": "parent"}, "job": parent, "root": {"run": {"runId": "root"}, "job": root}}
    cli.publish(run_event("task") | {"run": {"runId": "task", "facets": {"parent": facet}}})
    assert {run["id"] for run in cli.json("runs")["items"]} == runs
    assert "its job has an empty `name`" in cli("run", "task").stdout


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_dataset_with_a_blank_name_is_left_out_and_hides_no_failure(cli, side):
    cli.publish(run_event("task") | {"eventType": "FAIL", side: [BLANK, TABLE]})
    run = cli.json("run", "task")
    assert (run["outcome"], [dataset["name"] for dataset in run[side]]) == ("failed", ["orders"])
    assert run["warnings"] == ["an input or output was ignored: it has an empty `name`"]


def test_a_missing_file_does_not_stop_the_others(cli):
    result = cli("publish", cli.folder / "missing", cli.file(CLEAN), code=2)
    assert "cannot be read" in result.stderr
    assert result.stdout == "Published 3 events.\n"


def test_a_folder_is_read_to_any_depth_without_its_hidden_files(cli):
    folder = cli.folder / ".lineage"
    (folder / "monday").mkdir(parents=True)
    assert "a folder with no files" in cli("publish", folder, code=2).stderr
    for name, content in zip(("a.json", "b", "monday/c.json", ".DS_Store"), (*COMPACT, b"junk"), strict=True):
        (folder / name).write_bytes(content)
    assert cli("publish", folder).stdout == "Published 3 events.\n"


def test_an_empty_pipe_is_pointed_out_and_is_no_failure(runfold):
    assert "Standard input was empty" in runfold.run("publish", input="").stderr


def test_an_event_with_a_wrappers_keys_is_not_unwrapped(split):
    lines = json_lines([EVENTS[0] | {"payload": "text"}, EVENTS[1] | {"events": []}])
    assert split(lines) == lines.splitlines()


def test_an_event_over_the_limit_costs_only_itself(cli):
    huge = json.dumps(run_event("huge", padding="x" * 40_000_000)).encode()
    result = cli("publish", cli.file(huge + b"\n" + CLEAN), code=1)
    assert ":1: the event is larger than the limit" in result.stderr
    assert len(cli.json("runs")["items"]) == 3


def test_a_line_longer_than_any_event_is_read_in_pieces(split, monkeypatch):
    huge = json.dumps(run_event("huge", padding='\\"' * 500)).encode()
    for limit in range(400, 700):
        monkeypatch.setattr(files, "MAX_EVENT_BYTES", limit)
        found = split(b"[" + b", ".join([*COMPACT, huge, *COMPACT]) + b"]")
        assert found == [*COMPACT, huge[: limit + 1], *COMPACT]


@pytest.mark.parametrize(("start", "filling"), [(b'{"a": "', b"x"), (b"", b"\n"), (b"[", b" "), (b"", b"[")])
def test_a_gzip_bomb_is_given_up_in_bounded_memory(split, start, filling):
    ten_gigabytes = gzip.compress(start + b"    ") + gzip.compress(filling * 1_000_000) * 10_000
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match="no event ends within 128 MiB"):
            split(ten_gigabytes)
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()


def test_a_file_is_given_up_only_after_a_long_stretch_with_no_event(cli):
    scraps = b"1\n" * MOST_STRAYS
    first, second = (json_lines([run_event(run_id)]) for run_id in "ab")
    file = cli.file(gzip.compress(scraps + first + scraps + second + scraps * 100))
    assert f":{3 * MOST_STRAYS + 3}: 10,000 items in a row" in cli("publish", file, code=2).stderr
    assert {run["id"] for run in cli.json("runs")["items"]} == {"a", "b"}
