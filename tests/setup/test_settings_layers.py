import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from bot.settings import BadSettings, load_settings, save_settings, shown
from tests.harness import Bot
from tests.setup import settings_page


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GUANJIA_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("layer", [".env", "environment"])
@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("GUANJIA_TELEGRM__TOKEN", "GUANJIA_TELEGRAM__TOKEN"),
        ("GUANJIA_TELEGRAM__TOKN", "GUANJIA_TELEGRAM__TOKEN"),
        ("GUANJIA_TELEGRAM_TOKEN", "GUANJIA_TELEGRAM__TOKEN"),
        ("GUANJIA_LARK__APP_ID", "GUANJIA_FEISHU__APP_ID"),
        ("GUANJIA_TIME_ZONE", "GUANJIA_TIMEZONE"),
        ("guanjia_model__fallback__everday", "GUANJIA_MODEL__FALLBACK__EVERYDAY"),
    ],
)
def test_a_mistyped_variable_is_named_with_the_nearest(tmp_path, monkeypatch, layer, name, meant):
    if layer == ".env":
        (tmp_path / ".env").write_text(f"{name}=hunter2")
    else:
        monkeypatch.setenv(name, "hunter2")
    with pytest.raises(BadSettings, match=f"{layer}: {name} .* Did you mean {meant}") as caught:
        load_settings(tmp_path)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (".env", "ANTHROPIC_APIKEY=hunter2", "Did you mean ANTHROPIC_API_KEY"),
        (".env", "TELEGRAM_TOKEN=hunter2", "Did you mean GUANJIA_TELEGRAM__TOKEN"),
        (".env", "A=1\n\n\nANTHROPIC_API_KEY＝hunter2", "line 4"),
        (".env", "ANTHROPIC_API_KEY=“hunter2”", "line 1"),
        (".env", 'ANTHROPIC_API_KEY="hunter2', "line 1"),
        (".env", "GUANJIA_TURN__MAX_STEPS=hunter2", r"\.env: turn.max_steps"),
        (".env", "GUANJIA_TELEGRAM__OWNERS=1,2", "list is JSON"),
        (".env", "GUANJIA_TELEGRAM__OWNERS=1", "telegram.owners.*list is JSON"),
        (".env", "GUANJIA_TIMEZONE=UTC+8", "timezone.*Asia/Shanghai"),
        ("config.json", '{"timezone": "Asia"}', "timezone.*Asia/Shanghai"),
        ("config.json", '{"_env_file": {}}', "config.json: _env_file is not a known name"),
        ("config.json", '{"telgram": {"token": "hunter2"}}', "Did you mean telegram.token"),
        ("config.json", '{"context_budget": 9000}', "Did you mean model.context_budget"),
        ("config.json", '{"telegram.token": "hunter2"}', "telegram.token"),
        ("config.json", '{"version": 2, "new": 1}', "newer guanjia"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text, encoding="utf-8")
    with pytest.raises(BadSettings, match=cause) as caught:
        load_settings(tmp_path)
    assert "hunter2" not in str(caught.value)


def test_variables_of_others_are_let_be(tmp_path, monkeypatch):
    for name in "GUANJIA_HOME", "GUANJIA_SERVICE_PORT", "GUANJIA_PORT_80_TCP", "GUANJIA_CHILD":
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("GUANJIA_MODEL__PRICES__MINE", '{"input": 1, "output": 2}')
    (tmp_path / ".env").write_text("GITHUB_TOKEN=1\nLANGUAGE=zh\nAPI_KEY=1\nOPENAI_API_KEY=1\n")
    assert load_settings(tmp_path).model.prices["mine"].output == 2


@settings(max_examples=25)
@given(st.text("abc $#'\"\\=:-中", min_size=1))
def test_a_saved_secret_reads_back_and_the_rest_stays(tmp_path_factory, secret):
    home = tmp_path_factory.mktemp("home")
    (home / ".env").write_text("# mine\nOTHER=1\nexport GUANJIA_TIMEZONE=UTC\nANTHROPIC_API_KEY=a")
    (home / "config.json").write_text('{"api_key": "b", "turn": {"max_steps": 7}}')
    save_settings(home, {"api_key": SecretStr(secret), "timezone": "Asia/Tokyo"})
    read = load_settings(home)
    assert (read.api_key.get_secret_value(), str(read.zone)) == (secret, "Asia/Tokyo")
    assert (home / ".env").read_text().startswith("# mine\nOTHER=1\nANTHROPIC_API_KEY=")
    kept = {"version": 1, "turn": {"max_steps": 7}, "timezone": "Asia/Tokyo"}
    assert json.loads((home / "config.json").read_text()) == kept


async def test_config_shows_each_value_with_its_layer_and_no_secret(tmp_path):
    bot = Bot(tmp_path, web__proxy="http://me:pw@127.0.0.1:1")
    (bot.home / "config.json").write_text('{"turn": {"max_steps": 7, "max_tokens": 8}}')
    (bot.home / ".env").write_text("GUANJIA_TURN__MAX_TOKENS=9\nANTHROPIC_API_KEY=tiny")
    rows = {
        key: tuple(row.values()) for key, row in (await bot.cli("config", "--json")).json.items()
    }
    assert rows["turn.max_steps"] == (7, "config.json")
    assert rows["turn.max_tokens"] == (9, ".env")
    assert rows["api_key"] == ("[secret]", ".env")
    assert rows["web.proxy"] == ("http://me:[secret]@127.0.0.1:1", "environment")
    assert rows["model.context_budget"] == (64_000, "default")


def test_the_manual_lists_every_setting_with_its_default():
    assert settings_page.listed() == settings_page.defaults(), "python -m tests.setup.settings_page"


@pytest.mark.parametrize(
    "address",
    [
        "http://me:hunter2hunter2@proxy:1",
        "http://hunter2hunter2@proxy:1",
        "me:hunter2hunter2@proxy:1",
        "https://proxy/v1?a=1&api_key=hunter2hunter2&b=2",
    ],
)
def test_a_secret_in_an_address_is_known_and_not_shown(tmp_path, monkeypatch, address):
    monkeypatch.setenv("GUANJIA_DELEGATE__GROK__PROXY", address)
    read = load_settings(tmp_path)
    assert list(filter(None, read.secrets())) == ["hunter2hunter2"]
    assert shown(read)["delegate.grok.proxy"] == address.replace("hunter2hunter2", "[secret]")
