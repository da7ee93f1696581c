import traceback
from pathlib import Path

import pytest

from runfold.errors import InvalidInput
from runfold.interfaces.alerts.config import read_rules
from tests.interfaces.alerts.receivers import SECRET

HOOK = f'[destination.hook]\nwebhook = "http://127.0.0.1:1/s3cr3t"\nsecret = "{SECRET}"\n'
RULE = '[rule.all]\nto = "hook"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "destination: is missing; rule: is missing"),
        (HOOK + RULE + "[", "not valid TOML"),
        (HOOK + RULE + 'kind =\u00a0"failed"', "That is a no-break space (U+00A0)"),
        (HOOK + RULE + "kind = \u201cfailed\u201d", "That is a left double quotation mark"),
        (HOOK + RULE + 'typ = "run.state"', "rule.all.typ: unknown key"),
        (HOOK + RULE + 'type = ["run.state", "run.failed"]', "rule.all.type[2]: Input should be 'run.state'"),
        (HOOK + RULE + 'state = "FAIL"', "rule.all: each state must be one of NEW"),
        (HOOK + RULE + 'kind = "fail"', "rule.all.kind[1]: Input should be 'failed'"),
        (HOOK + RULE + 'level = "critical"\ntype = "dataset.late"', "rule.all: kind and level select incidents"),
        ("wait = 30\n" + HOOK + RULE, "wait: expected a duration"),
        (HOOK + '[[rule]]\nto = "hook"', "rule: expected named tables"),
        (HOOK + '[rule."a:b"]\nto = "hook"', "rule.a:b: a name has"),
        (HOOK + '[rule.all]\nto = "slack://s3cr3t"', "refused: rule.all.to: expected names of destinations (hook)"),
        (HOOK.replace("http:", "ftp:") + RULE, "destination.hook.webhook: expected an http"),
        (HOOK.replace("127.0.0.1", "a..localhost") + RULE, "destination.hook.webhook: expected an http"),
        (HOOK.replace(":1/", ":80800/") + RULE, "destination.hook.webhook: expected an http"),
        (HOOK + RULE + '[dead_mans_switch]\nurl = "http://127.0.0.1"\nevery = "0s"', "every: must be longer than 0s"),
        (HOOK.replace(SECRET, "s3cr3t") + RULE, "destination.hook.secret: expected 24 or more bytes"),
        (HOOK.replace(SECRET, "${NOT_SET_ANYWHERE}") + RULE, "secret: the environment variable NOT_SET_ANYWHERE"),
        (HOOK.partition("secret =")[0] + RULE, "destination.hook: a webhook needs a `secret` to sign"),
        (f'[destination.hook]\napprise = "json://127.0.0.1"\nsecret = "{SECRET}"\n' + RULE, "only a webhook takes"),
        ('[destination.hook]\napprise = "http://127.0.0.1/s3cr3t"\n' + RULE, "or `webhook` in place of `apprise`"),
        (
            HOOK + 'apprise = "json://127.0.0.1"\n' + RULE,
            "destination.hook: give one of webhook, apprise and alertmanager",
        ),
        (HOOK + 'endpoint = "http://127.0.0.1"\n' + RULE, "destination.hook: endpoint goes only with"),
        (HOOK + RULE + 'repeat = "1h"\ntype = "dataset.late"', "rule.all: include_held_up, repeat and"),
        (HOOK + RULE + 'unacknowledged = {after = "1h", to = "hook"}', "must name other destinations"),
        (HOOK + RULE + 'unacknowledged = {after = "1h", to = "boss"}', "expected names of destinations (hook)"),
        (HOOK + RULE + 'runbook = "javascript:alert(1)"', "rule.all.runbook: expected an http"),
        ('[destination.hook]\napprise = "nothing://s3cr3t"\n' + RULE, "destination.hook.apprise: expected one"),
    ],
)
def test_a_wrong_file_is_refused_naming_the_key_and_no_secret(tmp_path, text, message):
    (path := tmp_path / "alerts.toml").write_text(text)
    with pytest.raises(InvalidInput) as refusal:
        read_rules(path)
    assert message in str(refusal.value)
    assert "s3cr3t" not in "".join(traceback.format_exception(refusal.value))


def test_a_file_as_windows_saves_it(tmp_path):
    (clean := tmp_path / "clean.toml").write_text(HOOK + RULE)
    (saved := tmp_path / "saved.toml").write_text(HOOK + RULE, encoding="utf-8-sig", newline="\r\n")
    assert read_rules(saved) == read_rules(clean)
    saved.write_text(HOOK + RULE, encoding="utf-16")
    with pytest.raises(InvalidInput, match="save it as UTF-8"):
        read_rules(saved)


def test_the_example_takes_its_secrets_from_the_environment(monkeypatch):
    for name, value in {
        "CHAT_URL": "json://127.0.0.1",
        "PAGERDUTY_KEY": "k" * 32,
        "TICKETS_URL": "http://127.0.0.1",
        "TICKETS_SECRET": SECRET,
    }.items():
        monkeypatch.setenv(name, value)
    rules = read_rules(Path(__file__).parents[3] / "examples" / "alerts.toml")
    assert rules.destination["tickets"].secret.get_secret_value() == SECRET
    assert SECRET not in repr(rules)
