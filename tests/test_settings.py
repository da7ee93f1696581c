import pytest
from pydantic import ValidationError

from runfold.settings import Settings


def test_a_variable_counts_in_any_case_unless_it_is_empty_or_overridden(monkeypatch):
    for name, text in {"runfold_feed_length": "7", "RUNFOLD_GROUP_ID": "", "RUNFOLD_EVENTS_TOPIC": "variable"}.items():
        monkeypatch.setenv(name, text)
    settings = Settings(events_topic="given")
    assert (settings.feed_length, settings.group_id, settings.events_topic) == (7, "runfold", "given")
    assert settings.model_fields_set == {"feed_length", "events_topic"}


def test_properties_that_are_given_are_laid_over_those_of_the_variable(monkeypatch):
    monkeypatch.setenv("RUNFOLD_KAFKA_PROPERTIES", '{"client.id": "variable", "client.rack": "variable"}')
    config = Settings(kafka_properties={"client.id": "given"}).kafka_config()
    assert (config["client.id"], config["client.rack"]) == ("given", "variable")


def test_an_unknown_setting_is_refused():
    with pytest.raises(ValidationError, match="redis_uri"):
        Settings(redis_uri="redis://")


@pytest.mark.parametrize("text", ["sasl.password=hunter2", '["hunter2"]'])
def test_properties_that_are_no_json_object_are_refused_and_not_shown(monkeypatch, text):
    monkeypatch.setenv("RUNFOLD_KAFKA_PROPERTIES", text)
    with pytest.raises(ValidationError, match="RUNFOLD_KAFKA_PROPERTIES: expected a JSON object") as raised:
        Settings()
    assert "hunter2" not in str(raised.value)
