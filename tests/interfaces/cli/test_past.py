"""`columns`, `impact --column`, `schemas`, `history` and `diff`, as a person sees them."""

import csv

import pytest

from tests.support.tracing import field, made, table

HOSTILE = 'x"]\x1b[2J|'


@pytest.fixture
def shop(cli):
    cli.publish(*(made("load", at, [], table("a", "id:int n:int", rows=100, size=2_500)) for at in range(4)))
    columns = {"total": [field("a.n", ("DIRECT", "AGGREGATION"))], HOSTILE: [field("a.n", ("INDIRECT", HOSTILE))]}
    cli.publish(made("sum", 5, ["a"], table("b", **columns), sql="select sum(n)"))
    cli.publish(made("load", 6, [], table("a", "id:int", rows=0, size=0), sql="select 1"))
    return cli


def test_columns_are_drawn_with_their_transformations_and_stay_text(shop):
    drawn = {form: shop("columns", "shop", "a", "N", "--format", form).stdout for form in ("tree", "mermaid", "dot")}
    assert "├─ shop b total  aggregation (sum)" in drawn["tree"]
    assert (drawn["mermaid"].count("-.->"), drawn["dot"].count("style=dashed")) == (1, 1)
    assert not any("\x1b" in text for text in drawn.values())
    assert 'x"' not in drawn["mermaid"] + drawn["dot"]
    shop("columns", "shop", "a", "misspelt", code=3)


def test_impact_of_a_column_gates(shop):
    assert "b total" in shop("impact", "dataset", "shop", "a", "--column", "n", code=1).stdout
    shop("impact", "dataset", "shop", "a", "--column", "id")
    shop("impact", "dataset", "shop", "a", "--column", "di", code=3)
    shop("impact", "job", "shop", "sum", "--column", "n", code=2)


def test_history_schemas_and_diff_show_what_changed(shop):
    shown = shop("history", "dataset", "shop", "a").stdout
    assert "████▁  0 to 100" in shown
    assert "no rows, usually 100" in shown
    rows = list(csv.DictReader(shop("history", "job", "shop", "load", "--csv").stdout.splitlines()))
    assert [(row["bytes"], row["oddities"]) for row in rows[:2]] == [("0", "zero_rows"), ("2500", "")]
    assert "removed n" in shop("schemas", "shop", "a").stdout
    assert "removed n; used by b.total" in shop("watch", "--from-start", "--no-follow").stdout
    assert shop("diff", "load@6").stdout == shop("diff", "load@3", "load@6").stdout
    assert "100 -> 0  2.5 kB -> 0 B  removed n" in shop("diff", "load@6").stdout
    assert "select sum(n)" in shop("job", "shop", "sum", "--versions").stdout
