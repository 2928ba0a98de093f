"""Cuts a long text into messages that each read well on their own."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from brain.posts import Markdown, Plain

Text = Markdown | Plain

_FENCE = re.compile(r"^( *(?:[-*+] +|\d+[.)] +)?)(`{3,}(?=[^`\n]*\n)|~{3,}+).*\n", re.MULTILINE)
_ROW = r"(?=.*\|).*"
_TABLE = re.compile(rf"^({_ROW}\n(?=.*\|)(?=.*-)[-|: \t]+\r?\n)(?:{_ROW}\n?)+", re.MULTILINE)

# Where to cut, best first: between blocks, lines, sentences, words, and last of all anywhere.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n\r?\n(?=\S)", r"\n(?=\S)", r"\n", r"[.!?] |[。！？；]", r"[\s，、]", r".")
]
# What is seen as one character: a flag, or a base with its accents, skin tones and joined emoji.
_GLYPH = re.compile(
    r"[\U0001f1e6-\U0001f1ff]{2}|\r\n"
    r"|.(?:[\u0300-\u036f\u20e3\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]|\u200d.)+"
)
_INLINE = re.compile(
    r"\\.|(`{1,3})[^`].{0,500}?\1|!?\[[^\[\]\n]{0,500}\]\(\S{0,2000}?\)|https?://[!-~]+"
    r"|(\*{1,3}|~~|\b__?)[^\s*_].{0,500}?\2"
)
_REACH = 2500  # how far past a cut to look for the end of inline markup


@dataclass(frozen=True)
class _Block:
    """A code block or a table, which a cut has to close and open again."""

    start: int
    body: range
    end: int
    opener: str
    closer: str = ""
    indent: int = 0


def split(text: Text, fits: Callable[[Text], bool]) -> list[Text]:
    """Pieces that all fit, in order. Only a piece of nothing but white space is left out."""
    if fits(text):
        return [text]
    return list(_Cutter(text, fits).pieces())


class _Cutter:
    def __init__(self, text: Text, fits: Callable[[Text], bool]) -> None:
        self.source, self.kind, self.fits = text.text, type(text), fits
        blocks = _blocks(text.text) if isinstance(text, Markdown) else ()
        # A header that fills half of a message is not worth repeating.
        self.blocks = [block for block in blocks if fits(Markdown(text=block.opener * 2))]

    def pieces(self) -> Iterator[Text]:
        start, size = 0, 2048
        while start < len(self.source):
            size = self._longest(start, guess=size)
            end = start + size
            if end < len(self.source):
                cuts = (cut for cut in self._cuts(start, end) if self.fits(self._piece(start, cut)))
                end = next(cuts, end)
            if self.source[start:end].strip():
                yield self._piece(start, end)
            start = end

    def _longest(self, start: int, guess: int) -> int:
        """Nearly the greatest size that fits. Measuring is dear, so it begins at the last size."""
        rest = len(self.source) - start
        good, bad = 1, rest + 1
        size, step = min(guess, rest), 1 + guess // 16
        while bad - good > 1 + good // 16 or (bad > rest > good):
            if self.fits(self._piece(start, start + size)):
                good, size = size, min(size + step, rest)
            else:
                bad, size = size, size - step
            step *= 2
            if not good < size < bad:
                size = (good + bad) // 2
        return good

    def _cuts(self, start: int, end: int) -> Iterator[int]:
        """The last cut of each kind, best first. A better kind may cost half of the piece."""
        glyphs = self._within(_GLYPH, start, end)
        markup = self._within(_INLINE, start, end) if self.kind is Markdown else set()
        half = (start + end) // 2
        for earliest, whole in ((half, glyphs | markup), (start, glyphs | markup), (start, glyphs)):
            for pattern in _BREAKS:
                found = [match.end() for match in pattern.finditer(self.source, earliest, end)]
                clean = (at for at in reversed(found) if at not in whole and self._may_cut(at))
                if cut := next(clean, None):
                    yield cut

    def _within(self, pattern: re.Pattern[str], start: int, end: int) -> set[int]:
        matches = pattern.finditer(self.source, start, end + _REACH)
        return {at for match in matches for at in range(match.start() + 1, match.end())}

    def _may_cut(self, at: int) -> bool:
        """A cut in a block leaves some of its body on both sides."""
        block = self._block_at(at)
        return block is None or at in block.body[1:]

    def _block_at(self, at: int) -> _Block | None:
        index = bisect_right(self.blocks, at - 1, key=lambda block: block.start)
        return self.blocks[index - 1] if index and at < self.blocks[index - 1].end else None

    def _piece(self, start: int, end: int) -> Text:
        text = self.source[start:end]
        first, last = self._block_at(start), self._block_at(end)
        if last and last.closer and end in last.body:
            text = text.removesuffix("\n") + "\n" + " " * last.indent + last.closer
        if first and start in first.body:
            # The list item that the block was indented under stays behind.
            size = len(text) if first is last else first.end - start
            body = re.sub(rf"(?m)^ {{0,{first.indent}}}", "", text[:size])
            text = first.opener + body + text[size:]
        return self.kind(text=text)


def _blocks(source: str) -> Iterator[_Block]:
    at = 0
    while True:
        fence = _FENCE.search(source, at)
        for table in _TABLE.finditer(source, at, fence.start() if fence else len(source)):
            yield _Block(table.start(), range(table.end(1), table.end()), table.end(), table[1])
        if not fence:
            return
        indent, mark = len(fence[1]), fence[2]
        closing = re.compile(rf"^ {{0,{indent + 3}}}{mark}+[ \t\r]*$\n?", re.MULTILINE)
        close = closing.search(source, fence.end())
        stop, at = close.span() if close else (len(source), len(source))
        yield _Block(fence.start(), range(fence.end(), stop), at, fence[0][indent:], mark, indent)
