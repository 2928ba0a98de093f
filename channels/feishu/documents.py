"""Reads linked docs, wiki pages and sheets, for a requester who could open them too."""

import csv
import io
import re
from typing import Any

from channels.feishu.api import Api
from channels.feishu.errors import NOT_GRANTED, QUOTA_SPENT, Refused
from channels.platform import Excerpt, Incoming

MOST_LINKS = 3
MOST_CHARS = 100_000
MOST_SHEETS = 10
MOST_ROWS = 500
MOST_COLUMNS = 52

_LINK = re.compile(
    r"https://(?:[\w-]+\.)*(?:feishu\.cn|larksuite\.com|larkoffice\.com)/(docx|wiki|sheets)/(\w+)",
    re.ASCII | re.IGNORECASE,
)

NOT_SHARED = (
    "Not read: the bot has no access. To share it with the bot, open it and choose"
    ' "..." > More > Add document app (… > 更多 > 添加文档应用),'
    " or share it with a group that the bot is in."
)
NOT_THEIRS = (
    "Not read: nothing shows that the sender may read it. Its owner can share it with the sender"
    " by name or with this group, or turn on link sharing for the organisation."
)


async def linked(api: Api, message: Incoming, text: str, colleague: bool) -> list[Excerpt]:
    """One excerpt for each link: its content, or why it was not read."""
    excerpts: list[Excerpt] = []
    for token, link in {link[2]: link for link in _LINK.finditer(text)}.items():
        if len(excerpts) == MOST_LINKS:
            skipped = f"Not read, nor any later link: a message's first {MOST_LINKS} links are."
            return [*excerpts, Excerpt(source=link[0], text=skipped)]
        kind = link[1].lower().removesuffix("s")
        try:
            allowed = await _may_read(api, kind, token, message, colleague)
            content = await _read(api, kind, token) if allowed else NOT_THEIRS
        except Refused as error:
            ours = error.code in {QUOTA_SPENT, *NOT_GRANTED}
            content = f"Not read. {error}" if ours else f"{NOT_SHARED} ({error.code})"
        if len(content) > MOST_CHARS:
            content = f"{content[:MOST_CHARS]}\n[cut: only the first {MOST_CHARS} characters]"
        excerpts.append(Excerpt(source=link[0], text=content))
    return excerpts


async def _may_read(api: Api, kind: str, token: str, message: Incoming, colleague: bool) -> bool:
    """The bot reads with its own rights, so it must not lend them. In doubt, no."""
    readers = await api.call("GET", f"drive/v1/permissions/{token}/members", type=kind)
    ids = {reader.get("member_id") for reader in readers.get("items") or ()}
    if ids & {message.sender.id, message.place.chat_id}:
        return True
    public = await api.call("GET", f"drive/v2/permissions/{token}/public", type=kind)
    link = public.get("permission_public", {}).get("link_share_entity") or ""
    return link.startswith("anyone_") or (colleague and link.startswith("tenant_"))


async def _read(api: Api, kind: str, token: str) -> str:
    if kind == "wiki":
        node = (await api.call("GET", "wiki/v2/spaces/get_node", token=token))["node"]
        kind, token = node["obj_type"], node["obj_token"]
    if kind == "docx":
        document = await api.call("GET", f"docx/v1/documents/{token}/raw_content")
        return str(document.get("content", ""))
    if kind == "sheet":
        return await _sheets(api, token)
    return f"Not read: it is a {kind}. Only docs and sheets can be read."


async def _sheets(api: Api, token: str) -> str:
    listed = (await api.call("GET", f"sheets/v3/spreadsheets/{token}/sheets/query"))["sheets"]
    visible = [sheet for sheet in listed if "grid_properties" in sheet and not sheet.get("hidden")]
    if not (sheets := visible[:MOST_SHEETS]):
        return "Not read: it has no visible sheet of cells."
    ranges = ",".join(f"{sheet['sheet_id']}!A1:{_corner(sheet)}" for sheet in sheets)
    path = f"sheets/v2/spreadsheets/{token}/values_batch_get"
    found = await api.call(
        "GET",
        path,
        ranges=ranges,
        valueRenderOption="FormattedValue",
        dateTimeRenderOption="FormattedString",
    )
    out = io.StringIO()
    for sheet, cells in zip(sheets, found["valueRanges"], strict=False):
        out.write(f"# {sheet['title']}\n")
        rows = [[_cell(cell) for cell in row or ()] for row in cells.get("values") or ()]
        width = max((n for row in rows for n, cell in enumerate(row, 1) if cell), default=0)
        csv.writer(out, lineterminator="\n").writerows(row[:width] for row in rows if any(row))
        size = sheet["grid_properties"]
        if size["row_count"] > MOST_ROWS or size["column_count"] > MOST_COLUMNS:
            out.write(f"[cut: only the first {MOST_ROWS} rows and {MOST_COLUMNS} columns]\n")
    if len(visible) > MOST_SHEETS:
        out.write(f"[cut: only the first {MOST_SHEETS} sheets]\n")
    return out.getvalue()


def _corner(sheet: Any) -> str:
    size = sheet["grid_properties"]
    high, low = divmod(min(size["column_count"], MOST_COLUMNS) - 1, 26)
    return f"{'A' * high}{chr(ord('A') + low)}{min(size['row_count'], MOST_ROWS)}"


def _cell(value: Any) -> str:
    if isinstance(value, list):  # rich text, in segments
        return "".join(map(_cell, value))
    if isinstance(value, dict):
        return str(value.get("text", ""))
    return "" if value is None else str(value)
