"""A PostgreSQL that stops answering on connections that stay open."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runfold.errors import Unavailable

pytestmark = pytest.mark.parametrize("database", ["postgresql"], indirect=True)

SILENCE = "SELECT pg_sleep(30)"
TABLE = "CREATE TABLE IF NOT EXISTS slow (body BYTES)"


def test_a_statement_with_no_answer_fails_and_the_next_call_works(database):
    database.exists()
    database.patience = 0.1
    with pytest.raises(Unavailable, match=r"RUNFOLD_ARCHIVE_URL.*did not answer"), database.reading() as session:
        session.run(SILENCE)
    database.patience = 20
    with database.reading() as session:
        assert session.run("SELECT 1") == [(1,)]


def test_rows_that_the_server_does_not_read_fail(database):
    with database.writing("test", TABLE) as session:
        session.run(f"CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {SILENCE} INTO NEW; END'")
        session.run("CREATE TRIGGER stall BEFORE INSERT ON slow FOR EACH ROW EXECUTE FUNCTION stall()")
    database.patience = 0.1
    with pytest.raises(Unavailable, match="did not answer"), database.writing("test", TABLE) as session:
        session.insert("slow", [(bytes(1 << 20),)] * 16)


def test_waiting_for_another_writer_is_not_taken_for_silence(database):
    is_held = threading.Event()

    def hold():
        with database.writing("test") as session:
            is_held.set()
            session.run("SELECT pg_sleep(1.5)")

    with ThreadPoolExecutor(1) as pool:
        holding = pool.submit(hold)
        is_held.wait(30)
        database.patience = 0.75
        with database.writing("test") as session:
            session.set("waited", b"yes")
        holding.result()
    with database.reading() as session:
        assert session.get("waited") == b"yes"
