"""Telegram, on aiogram. Only `platform` and what it imports load the SDK."""
