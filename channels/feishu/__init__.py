"""Feishu and Lark, on lark-oapi. Only `platform` and what it imports load the SDK."""
