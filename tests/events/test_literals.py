"""No string literal survives masking, in any dialect."""

import random

import pytest

from runfold.events.literals import CUT, masked_sql
from runfold.events.statements import MAX_SQL_LENGTH


@pytest.mark.parametrize(
    ("sql", "masked"),
    [
        ("select 'it''s', 1 from t where a = 'x'", "select '***', 1 from t where a = '***'"),
        (
            "select `it's` from t -- don't use 'x'\nwhere b = 'y'",
            "select `it's` from t -- don't use '***'\nwhere b = '***'",
        ),
        ("select $$a$$, $t$ $$ $t$, $1, a$b$c from t", "select '***', '***', $1, a$b$c from t"),
        ('select "t"."a" from t where b = "ann"', 'select "t"."a" from t where b = "***"'),
        ("select 'never closed", "select '***'"),
    ],
)
def test_the_rest_of_the_text_stays(sql, masked):
    assert masked_sql(sql) == masked


def test_double_quotes_stay_only_where_they_are_known_to_enclose_names():
    assert masked_sql("""select "it's" from t where a = 'x'""", True) == """select "it's" from t where a = '***'"""


DIALECTS = {
    "standard": [
        "'X'",
        "'X''X'",
        "'X\\'",
        "'\"X'",
        "$$X'X$$",
        "$a$X$$X$a$",
        "q'[X'X]'",
        "q'<X'X>'",
        "q'|X'X|'",
        "-- a = E'X' or $$X$$\n",
        "/* 'X\nX' */",
        "-- it's\n",
        "/* ' */",
        "a #> b",
    ],
    "nesting": ["'X'", "'X]X'", "'X\nX'", "[it's]", "/* /* a */ it's */", "-- it's\r"],
    "chained": ['"X".upper()', '-- a = "X"\n'],
    "backslashes": ["'X'", "'X\\'X'", '"X\\"X"', '"X\'"', "'''X'X'''", "'X\\\\'", "# it's\n", "// it's\n", "`a'b`"],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_literal_survives(dialect):
    rng = random.Random(0)
    for _ in range(2_000):
        sql = " , ".join(rng.choices(DIALECTS[dialect], k=rng.randint(1, 6)))
        assert "X" not in masked_sql(sql), sql


@pytest.mark.parametrize("piece", ["'", "$a", "/*", "'\\", '"', "`", "-- '", "q'[", "'''a", "[", "/* /* */", "q'a "])
def test_a_long_text_is_cut(piece):
    masked = masked_sql(piece * MAX_SQL_LENGTH * 2)
    assert masked.endswith(CUT) and len(masked) < 3 * MAX_SQL_LENGTH
