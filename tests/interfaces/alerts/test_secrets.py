from tests.events.test_secrets import SETTINGS, TOKENS
from tests.interfaces.alerts.shop import EVERYTHING, Shop, load
from tests.support import eventually


def test_no_secret_in_an_error_reaches_a_webhook(store, notifying, receiver):
    error = "\n".join(["Unexpected token: FROM", *TOKENS[:3], *SETTINGS]).replace("§", "hunterTwo")
    failure, hook = load("one", "FAIL"), receiver()
    failure["run"]["facets"] = {"errorMessage": {"message": error}}
    with notifying(EVERYTHING, hook=hook):
        Shop(store).publish(failure)
        sent = repr(eventually(hook.alerts))
    assert "Unexpected token: FROM" in sent
    assert "GITHUB_TOKEN=***" in sent
    assert not any(secret in sent for secret in ("hunterTwo", *TOKENS))
