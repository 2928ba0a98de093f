"""The log: rotated, and with our secrets masked."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

from brain.secrets import Secrets

PACKAGES = ("approvals", "bot", "brain", "channels", "memory", "skills")


class _Masking(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.scrub(super().format(record))


def start_logging(path: Path, secrets: Secrets, *, echo: bool) -> None:
    path.parent.mkdir(exist_ok=True)
    file = RotatingFileHandler(path, maxBytes=5 << 20, backupCount=4, encoding="utf-8")
    handlers: list[logging.Handler] = [file, logging.StreamHandler()] if echo else [file]
    for handler in handlers:
        handler.setFormatter(_Masking(secrets))
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
