"""How records are stored."""

from concurrent.futures import ThreadPoolExecutor

from runfold.engine.tables import Table
from runfold.storage.records import decoder, encoded

PAIRS = Table("pair", tuple[str, str], compressed=True)


def test_a_record_that_was_stored_with_the_dictionary_still_reads():
    stored = bytes.fromhex("204e45010093c104954e8ccecd824a7267bc3549874810ff28970405fc4fe7c6d1254e3cb70145050134e61e04")
    assert decoder(PAIRS)(stored) == ("postgres://db:5432\0shop.public.orders", "scheduled__2026-03-01T00:00:00+00:00")


def test_threads_compress_at_once_without_mixing_records():
    records = [(f"{number} " * (number % 500), "x") for number in range(2_000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda record: decoder(PAIRS)(encoded(PAIRS, record)), records)) == records
