import pytest
from pydantic import SecretStr

from runfold.tokens import bears


@pytest.mark.parametrize(
    ("header", "token", "accepted"),
    [
        ("Bearer abc", "abc", True),
        ("bearer  abc ", "abc\n", True),
        ("Bearer two words", "two words", True),
        ("Bearer ab", "abc", False),
        ("Bearer é", "abc", False),
        ("Basic abc", "abc", False),
        ("abc", "abc", False),
        ("Bearer ", "\n", False),
    ],
)
def test_only_the_whole_token_as_a_bearer_is_accepted(header, token, accepted):
    assert bears(header, SecretStr(token)) is accepted
