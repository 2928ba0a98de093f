"""`guanjia` with no command, `guanjia setup` and `guanjia config`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bot.cli import care, talk
from bot.cli.common import AsJson, either, language, print_json, setting_up
from brain.words import Language, Words

if TYPE_CHECKING:
    from bot.settings import Settings

app = typer.Typer()

MISSING = Words(
    "There is no terminal to ask at. Set these in the environment, or in {home}/.env:\n"
    "  ANTHROPIC_API_KEY        the model's key (for another provider, ANTHROPIC_BASE_URL too)\n"
    "  GUANJIA_TELEGRAM__TOKEN  for Telegram\n"
    "  GUANJIA_FEISHU__APP_ID and GUANJIA_FEISHU__APP_SECRET  for Feishu",
    "没有可交互的终端。请在环境变量或 {home}/.env 中设置：\n"
    "  ANTHROPIC_API_KEY        模型密钥（其他服务商还需 ANTHROPIC_BASE_URL）\n"
    "  GUANJIA_TELEGRAM__TOKEN  用于 Telegram\n"
    "  GUANJIA_FEISHU__APP_ID 和 GUANJIA_FEISHU__APP_SECRET  用于飞书",
)
NO_CHANNEL = Words(
    "`guanjia setup` adds Telegram or Feishu.", "运行 `guanjia setup` 可以接入 Telegram 或飞书。"
)
START = Words(
    "Start it with `guanjia`. If it is running, it takes up the changes by itself.",
    "运行 `guanjia` 即可启动；如果它正在运行，会自动应用这些改动。",
)


def start() -> None:
    """Ask for what is missing, then start the channels or, with none, the terminal chat."""
    from bot.settings import find_home, model_is_chosen
    from bot.startup import RESTORE, settings_to_run

    home = find_home()
    if (home / RESTORE).exists() and sys.stdin.isatty():
        care.restore()
    settings, _ = settings_to_run(home)
    if not (model_is_chosen(home, settings) if sys.stdin.isatty() else settings.has_model):
        _ask(home, settings)
        settings, _ = settings_to_run(home)
    if settings.telegram.token or settings.feishu.app_id:
        talk.run()
    else:
        print(NO_CHANNEL[language(settings)], file=sys.stderr)
        talk.chat()


@app.command(help=either("Choose the model, channels and time zone.", "配置模型、渠道和时区。"))
def setup() -> None:
    home, settings = setting_up()
    print(START[_ask(home, settings)])


@app.command(help=either("Show each setting and where it is set.", "显示每项设置及其来源。"))
def config(as_json: AsJson = False) -> None:
    from bot.settings import layer_of, layers, shown

    home, settings = setting_up()
    values, sources = shown(settings), layers(home)
    rows = {key: {"value": value, "layer": layer_of(key, sources)} for key, value in values.items()}
    if as_json:
        return print_json(rows)
    width = max(map(len, rows))
    for key, row in rows.items():
        text = json.dumps(row["value"], ensure_ascii=False)
        typer.secho(f"{key:{width}}  {row['layer']:11}  {text}", bold=row["layer"] != "default")


def _ask(home: Path, settings: Settings) -> Language:
    from bot.settings import BadSettings

    if not sys.stdin.isatty():
        raise BadSettings(MISSING.format(home=home))
    from bot.setup.wizard import Wizard

    wizard = Wizard(home, language(settings))
    wizard.run()
    return wizard.language
