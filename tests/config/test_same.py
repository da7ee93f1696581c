import json
import random
from contextlib import suppress

import pytest

from runfold.config.policies import parse_policies
from runfold.errors import InvalidInput
from runfold.names import join, split


def rules(*pairs):
    return "".join(
        f"[[same]]\njob = {{ name = {json.dumps(pattern)} }}\nas = {{ name = {json.dumps(target)} }}\n"
        for pattern, target in pairs
    )


@pytest.mark.parametrize(
    ("pairs", "name", "joined"),
    [
        ([("export*", "export")], "export_1", "export"),
        ([("*_20*.*", "*.load")], "a_2026_2027.b.c", "a.load"),
        ([("*-*-*", "*+*")], "a-b-c-d", "a+b"),
        ([("b*", "c*"), ("a*", "b*")], "a1", "c1"),
        ([("ro.*", "*")], "ro.ro.a", "a"),
        ([("export_users", "export_users"), ("export_*", "export")], "export_users", "export_users"),
    ],
)
def test_rules_apply_until_none_changes_the_name(pairs, name, joined):
    assert parse_policies(rules(*pairs)).job_joins.name_for(join("n", name)) == join("n", joined)


def test_a_dataset_matches_in_any_spelling():
    text = """[[same]]
    dataset = { namespace = "postgresql://Replica", name = "ro.*" }
    as = { namespace = "db", name = "*" }
    """
    name_for = parse_policies(text).dataset_joins.name_for
    assert split(name_for(join("postgres://replica:5432", "ro.t"))) == ["db", "t"]
    assert split(name_for(join("postgres://replica:5433", "ro.t"))) == ["postgres://replica:5433", "ro.t"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rules(("x", "a"), ("a*", "b*"), ("b*", "a*")), r"same\[2\], same\[3\]: they form a loop"),
        (rules(("*", "prod.*")), r"same\[1\]: it would change its own result"),
        (rules(("a", "*")), r"same\[1\]: the name in `as` has more \*"),
        ('[[same]]\nas = { name = "a" }', "give either job or dataset"),
        ('[[same]]\njob = {}\nas = { name = "a" }', "give a namespace or a name"),
        ('[[same]]\njob = { name = "a" }\nas = {}', "give `as` a namespace or a name"),
        ('[[same]]\njob = { name = "a" }', r"same\[1\].as: is missing"),
    ],
)
def test_a_wrong_rule_is_refused_by_number(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_policies(text)


def test_whatever_rules_are_accepted_leave_their_result_alone():
    rng, changed = random.Random(1), 0

    def word(letters):
        return "".join(rng.choices(letters, k=rng.randint(1, 3)))

    for _ in range(200):
        with suppress(InvalidInput):
            name_for = parse_policies(rules(*((word("ab*"), word("abb*")) for _ in range(3)))).job_joins.name_for
            for name in (join("n", word("ab")) for _ in range(10)):
                assert name_for(name_for(name)) == name_for(name)
                changed += name_for(name) != name
    assert changed > 100
