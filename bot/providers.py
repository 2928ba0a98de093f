"""The language models that the settings name."""

from bot.settings import Settings
from brain.claude.client import Models, models
from brain.storage import Blobs


def provider(settings: Settings, blobs: Blobs) -> Models:
    return models(settings.model, settings.api_key.get_secret_value(), settings.base_url, blobs)
