"""Cuts a post into what a platform takes in one call. The same post gives the same pieces."""

from brain.posts import Card, Chart, Content, File, Part
from brain.storage import Blobs
from brain.words import Language, Words
from channels.platform import CARD_CHARS, Piece, Platform, Upload
from channels.splitting import split

MAX_PARTS = 40
SEE_FILE = Words("\n… (whole in the attached file)", "\n……（全文见附件）")


def pieces(content: Content, platform: Platform, blobs: Blobs, language: Language) -> list[Piece]:
    if isinstance(content, File):
        return [Upload(content.name, blobs.path(content.blob).read_bytes())]
    if not isinstance(content, Card):
        return [*split(content, platform.fits)]
    if (short := shortened(content, language)) == content:
        return [content]
    return [Upload(f"{content.kind}-{content.id}.txt", content.text.encode()), short]


def shortened(card: Card, language: Language) -> Card:
    """The longest parts give way first, so that the short ones stay whole."""
    if len(card.text) <= CARD_CHARS and len(card.parts) <= MAX_PARTS:
        return card
    mark, parts = SEE_FILE[language], card.parts[:MAX_PARTS]

    def cut(part: Part, limit: int, last: bool) -> Part:
        if isinstance(part, Chart) or (len(part.text) <= limit + len(mark) and not last):
            return part
        return part.model_copy(update={"text": part.text[:limit] + mark})

    limit = CARD_CHARS
    while True:
        dropped = len(parts) < len(card.parts)
        kept = tuple(cut(part, limit, dropped and part is parts[-1]) for part in parts)
        short = card.model_copy(update={"title": card.title[:200], "parts": kept})
        if len(short.text) <= CARD_CHARS or not limit:
            return short
        limit = limit * 4 // 5
