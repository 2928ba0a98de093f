import json

import pytest

from bot.settings import BadSettings, load_settings


def test_each_layer_overrides_the_one_before(tmp_path, monkeypatch):
    config = {"telegram": {"owners": [1], "members": [2], "groups": [3]}, "api_key": "from-file"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / ".env").write_text(
        "\ufeffGUANJIA_TELEGRAM__MEMBERS=[20]\r\nGUANJIA_TELEGRAM__GROUPS=[30]\r\n"
        "ANTHROPIC_API_KEY=from-dotenv\r\nOTHER=1\r\n"
    )
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("GUANJIA_TELEGRAM__GROUPS", "[300]")
    settings = load_settings(tmp_path)
    telegram = settings.telegram
    assert (telegram.owners, telegram.members, telegram.groups) == (("1",), ("20",), ("300",))
    assert settings.api_key.get_secret_value() == "from-dotenv"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"telegram": {"tokn": "hunter2"}}', "telegram.tokn .* Did you mean telegram.token"),
        ('{\n"language"："zh"}', "line 2.*："),
        ('{"language": "zh", "language": "en"}', "twice"),
        ('{"timezone": "Mars/Olympus"}', "timezone"),
        ("[]", "object"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text, encoding="utf-8")
    with pytest.raises(BadSettings, match=cause) as caught:
        load_settings(tmp_path)
    assert "hunter2" not in str(caught.value)
