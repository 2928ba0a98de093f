"""Cuts long output down to what a model should read, with no model and in flat memory.

One pass keeps both ends and the passages around troubled or rare lines. The digest then grows from
the most telling lines outward until the budget is spent.
"""

import codecs
import heapq
import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, islice
from typing import BinaryIO, NamedTuple

BLOCK_BYTES = 1 << 19
WIDTH = 400  # a longer line is handled in pieces
REACH = 40  # pieces kept on each side of a notable one
PASSAGES = 600
JUDGED = 1000  # kinds of line judged in one block
THOROUGH = 150_000  # after this many kinds of line, only loud words are looked for
KINDS = 50_000  # kinds of line counted at a time
FATAL, FAILURE, TROUBLE, RARE, WARNING = 1.4, 1.0, 0.3, 0.25, 0.12

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PIECE = re.compile(rf".{{1,{WIDTH}}}\Z|.{{{WIDTH // 2},{WIDTH}}}[ ,，。]|.{{{WIDTH}}}")
# What a CI runner or a container runtime puts before each line: job, step and a very exact time.
_STAMP = re.compile(r"((?:[^\t]*\t){0,2})\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d)(:\d\d)\.\d{6,9}Z ?")
_WORD = re.compile(r"[^\W\d_\u4e00-\u9fff][^\W_]*|[\u4e00-\u9fff]{1,2}")
# A quick test, on lower case, that any line which the patterns below would mark must pass.
_HINT = re.compile(
    r"e(?:rr|xce|xit|xpec|merg|  )|f(?:ail|atal|ault)|panic|traceb|crit|severe|a(?:ssert|bort)"
    r"|not|n't|no s|den|refus|time(?:d |o)|un(?:able|def|res)|inval|kill|out of|conflict|warn"
    r"|\" 5|status\W{1,3}5|[✗✘✖×❌●错失异崩致拒超无警不]"
)
_LOUD = re.compile(r"ERR|FA[IT]|PANIC|CRIT|rror|xception|nic:|Fatal|失败|错误|异常|致命")
_FATAL = re.compile(r"FATAL|PANIC|Fatal|panic:|致命")
_FAILURE = re.compile(
    r"(?<![\w/.-])(?:ERROR|FAIL(?:ED|URES?)?|FATAL|PANIC|CRIT(?:ICAL)?|SEVERE|CONFLICT)\b"
    r"|\bERR!"
    r"|\w(?:Error|Exception)(?::| \[|$)|^\s*(?:E {3}|not ok\b|[✗✘✖×❌●] )|Traceback \("
    r"|(?i:(?<![\w/.:-])(?:error|fatal|panic|failure)(?: ?\[?[a-z]*\d+\]?)?:(?!:)"
    r"|\[(?:error|fatal|crit|emerg)\]|(?:level|severity)\W{1,4}(?:error|fatal|crit)"
    r"|\bexit(?:ed)?(?: with)? (?:code|status|value)\W{1,3}[1-9]|\*\*\* .*error [1-9]"
    r"|(?<![\w.])[1-9]\d* (?:\w+ )?(?:failed|failing|failures?|errors?)\b"
    r"|(?:build|execution) failed|panicked|segmentation fault|out of memory|oomkilled"
    r"|assertion.{0,60}failed|command not found|undefined reference)"
    r"|(?:错误|异常)[:：\]】]|失败|致命|崩溃"
)
_TROUBLE = re.compile(
    r"(?<![\w/.-])(?:errors?|fail(?:s|ed|ing|ures?)?|fatal|exception|aborted|killed|denied|refused"
    r"|timed out|timeout|unable to|cannot|can't|could not|not found|no such|invalid|unexpected"
    r"|unresolved)(?![\w/=-]|\.\w)|\" 5\d\d |status\W{1,3}5\d\d\b"
    r"|错误|异常|拒绝|超时|无法|不存在|不足",
    re.I,
)
_WARNING = re.compile(r"warn(?:ing)?\b|警告", re.I)
_FINE = re.compile(
    r"\b(?:PASS(?:ED)?|XFAIL|SKIP(?:PED)?)\b|^\s*(?:ok |[✓✔√]|=== RUN)|\.\.\. (?:ok|skipped)\b"
)
_NONE = re.compile(
    r"\b(?:0|no) (?:errors?|fail\w+|warnings?)"
    r"|(?:errors?|fail\w+|失败|错误)\W{1,3}(?:0|null|false)\b",
    re.I,
)
# Lines of one kind differ only in numbers and ids. These digits, though, carry the meaning.
_TELLING_DIGITS = (b'" 5', b" 0 ", b"code 0", b"status 0", b'status":5', b'status": 5', b"status=5")


class Piece(NamedTuple):
    line: int
    text: str
    kind: bytes


Columns = tuple[list[int], list[str], list[bytes]]  # many pieces, field by field, for speed


def digest(source: BinaryIO, budget: int, full_text_at: str = "") -> str:
    """At most `budget` characters. Input that fits comes back unchanged."""
    blocks = _blocks(source, max(BLOCK_BYTES, 4 * budget + 8))
    first = next(blocks, "")
    if len(first) <= budget:
        return first
    sieve = _Sieve(budget)
    sieve.add(first.removeprefix("\ufeff"))
    for block in blocks:
        sieve.add(block)
    pieces = sieve.kept()
    order = _by_worth(pieces, sieve.kinds, budget)
    note = f"[Full text: {full_text_at}]\n" if full_text_at else ""

    def render(count: int) -> str:
        return note + _render(pieces, order[:count], sieve.kinds)

    count = bisect_left(range(1, len(order) + 1), True, key=lambda n: len(render(n)) > budget)
    if count:
        return render(count)
    mark = f"{note}[…]"  # not even one line fits
    return (mark + _unstamped(pieces[order[0]].text) if order else mark)[: max(0, budget)]


def severity(text: str) -> float:
    text = _NONE.sub("", _unstamped(text))
    if not _HINT.search(text.lower()):
        return 0
    fine, failure = _FINE.search(text), _FAILURE.search(text)
    if failure and not (fine and fine.start() < failure.start()):
        return FATAL if _FATAL.search(text) else FAILURE
    if fine:
        return 0
    return TROUBLE if _TROUBLE.search(text) else WARNING if _WARNING.search(text) else 0


def _blocks(source: BinaryIO, size: int) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    data = source.read(size) + source.readline(size)
    while data:
        following = source.read(size) + source.readline(size)
        yield decoder.decode(data, final=not following)
        data = following


def _unstamped(text: str) -> str:
    return text[stamp.end() :] if (stamp := _STAMP.match(text)) else text


class _Sieve:
    """Keeps a bounded part of the input. Pieces are numbered from 0 in the order read."""

    def __init__(self, budget: int) -> None:
        self.kinds: Counter[bytes] = Counter()
        self._ends = max(2 * REACH, budget // 4)  # pieces kept at each end
        self._line = 1
        self._count = 0
        self._head: dict[int, Piece] = {}
        self._tail: Columns = [], [], []
        self._passages: list[tuple[float, int, Columns]] = []  # a heap: worth, start, pieces
        self._taken: Counter[bytes] = Counter()
        self._failures = self._met = 0

    def add(self, block: str) -> None:
        new = self._split(block)
        self.kinds.update(new[2])
        lines, texts, kinds = self._tail[0] + new[0], self._tail[1] + new[1], self._tail[2] + new[2]
        start = self._count - len(self._tail[0])
        # The last pieces wait for the next block, which holds what follows them.
        first, last = max(0, len(self._tail[0]) - REACH), max(0, len(texts) - REACH)
        if start == 0:
            self._head = dict(
                islice(enumerate(map(Piece, lines, texts, kinds, strict=True)), self._ends)
            )
        for index, worth in self._notable(texts[first:last], kinds[first:last]):
            if len(self._passages) == PASSAGES:
                if worth < self._passages[0][0]:
                    continue
                heapq.heappop(self._passages)
            near = slice(max(0, first + index - REACH), first + index + REACH)
            passage = lines[near], texts[near], kinds[near]
            heapq.heappush(self._passages, (worth, start + near.start, passage))
        self._count += len(new[0])
        self._tail = lines[-self._ends :], texts[-self._ends :], kinds[-self._ends :]
        if len(self.kinds) > KINDS:
            self.kinds = Counter(dict(self.kinds.most_common(KINDS // 10)))
            self._taken = Counter(dict(self._taken.most_common(KINDS // 10)))

    def kept(self) -> dict[int, Piece]:
        pieces = dict(
            enumerate(map(Piece, *self._tail, strict=True), self._count - len(self._tail[0]))
        )
        for _, start, passage in self._passages:
            pieces.update(enumerate(map(Piece, *passage, strict=True), start))
        return dict(sorted((self._head | pieces).items()))

    def _split(self, block: str) -> Columns:
        text = _COLOUR.sub("", block.replace("^[[", "\x1b["))
        text = text.replace("\r\n", "\n").replace("\r", " ").removesuffix("\n")
        texts = text.split("\n")
        lines = list(range(self._line, self._line + len(texts)))
        self._line = lines[-1] + block.endswith("\n")
        if max(map(len, texts)) > WIDTH:
            folded = [_PIECE.findall(t) if len(t) > WIDTH else (t,) for t in texts]
            lines = [line for line, parts in zip(lines, folded, strict=True) for _ in parts]
            texts = [part for parts in folded for part in parts]
            text = "\n".join(texts)
        data = text.encode()
        for digits in _TELLING_DIGITS:
            data = data.replace(digits, b"!" * len(digits))
        return lines, texts, data.translate(None, b"0123456789abcdef").split(b"\n")

    def _notable(self, texts: list[str], kinds: list[bytes]) -> Iterator[tuple[int, float]]:
        samples = dict(zip(kinds, texts, strict=True))
        self._met += len(samples)
        if self._met < THOROUGH or len(samples) < JUDGED:
            hints = map(_HINT.search, map(str.lower, samples.values()))
            suspects = list(compress(samples, hints))
        else:
            suspects = list(compress(samples, map(_LOUD.search, samples.values())))
        if len(suspects) > JUDGED and self._met >= THOROUGH:
            fatal = [kind for kind in suspects if _FATAL.search(samples[kind])]
            suspects = (fatal + suspects)[: JUDGED // 2]
        worths = {kind: worth for kind in suspects if (worth := severity(samples[kind]))}
        if len(samples) * 4 < len(texts):
            worths = {kind: RARE for kind in samples if self.kinds[kind] <= 2} | worths
        for index in compress(range(len(kinds)), map(worths.__contains__, kinds) if worths else ()):
            kind = kinds[index]
            if (taken := self._taken[kind]) >= 100:
                del worths[kind]
                continue
            self._taken[kind] += 1
            self._failures += worths[kind] >= FAILURE
            early = worths[kind] >= FAILURE and self._failures <= 10
            yield index, worths[kind] * (1 + early) / (1 + taken / 4)


def _seeds(pieces: dict[int, Piece], kinds: Counter[bytes]) -> dict[int, float]:
    """What each piece is worth by itself."""
    worths = {index: severity(piece.text) for index, piece in pieces.items()}
    failures = [index for index, worth in worths.items() if worth >= FAILURE]
    # A line of its own kind stands out only where nearly all others repeat.
    monotony = (sum(n for n in kinds.values() if n > 4) / kinds.total()) ** 8
    for index, piece in pieces.items():
        if kinds[piece.kind] <= 2:
            worths[index] = max(worths[index], RARE * monotony)
    # The last failure is the verdict, with its reasons close by. The first may have caused all.
    for index in worths if failures else ():
        nearness = 1 / (1 + abs(failures[-1] - index) / 60)
        worths[index] *= 0.9 if index == failures[0] else 0.5 + 0.5 * nearness
    # In a list of failures, the first and the last speak for those between.
    for before, index, after in zip(failures, failures[1:], failures[2:], strict=False):
        if after - before == 2:
            worths[index] *= 0.7
    return worths


def _by_worth(pieces: dict[int, Piece], kinds: Counter[bytes], budget: int) -> list[int]:
    """More pieces than can fit, best first. A piece loses worth as its words get shown."""
    seeds = _seeds(pieces, kinds)
    ends = budget * (0.02 if max(seeds.values()) > TROUBLE else 0.12)
    heap = [(-worth, index, "seed", worth) for index, worth in seeds.items() if worth]
    for edge, step in (min(pieces), 1), (max(pieces), -1):
        index, distance = edge, 0
        while index in pieces and distance < budget:
            distance += len(_unstamped(pieces[index].text)) + 1
            heap.append((-0.9 / (1 + distance / ends), index, "end", 0))
            index += step
    heapq.heapify(heap)
    chosen: dict[int, None] = {}
    shown: set[str] = set()
    size = 0
    while heap and size <= budget:
        priority, index, reason, worth = heapq.heappop(heap)
        if index not in pieces or (index in chosen and reason == "end"):
            continue
        text = _unstamped(pieces[index].text)
        words = set(_WORD.findall(text))
        fresh = len(words - shown) / len(words) if words else 1
        if reason != "end" and index not in chosen:
            floor = 0.2 if reason == "seed" else 0.75
            now = worth * (floor + (1 - floor) * math.sqrt(fresh))
            if now < -priority:
                heapq.heappush(heap, (-now, index, reason, worth))
                continue
        if index not in chosen:
            chosen[index] = None
            shown |= words if reason != "end" or seeds[index] else set()
            size += len(text.rstrip()) + 1
        # What explains a failure mostly comes after it.
        for near, span in ((index + 1, 900), (index - 1, 600)) if reason != "end" else ():
            if near in pieces and near not in chosen:
                other = _unstamped(pieces[near].text)
                share = 0.5 if _FINE.search(other) else 0.97 * math.exp(-len(other) / span)
                heapq.heappush(heap, (priority * share, near, "context", -priority * share))
    return list(chosen)


def _render(pieces: dict[int, Piece], chosen: Sequence[int], kinds: Counter[bytes]) -> str:
    out: list[str] = []
    last, line, minute = -1, 0, ("", "")
    counted: set[bytes] = set()
    for index in sorted(chosen):
        piece = pieces[index]
        if index > last + 1:
            out.append(_cut(pieces, last, index))
        if index > last + 1 or piece.line > line:
            out.append("\n")
        text = piece.text
        if stamp := _STAMP.match(text):  # shown once a minute
            changed, minute = (stamp[1], stamp[2]) != minute, (stamp[1], stamp[2])
            text = (f"{stamp[1]}{stamp[2]}{stamp[3]}Z " if changed else "") + text[stamp.end() :]
        out.append(text)
        whole = all(pieces[i].line != piece.line for i in (index - 1, index + 1) if i in pieces)
        if whole and kinds[piece.kind] >= 10 and piece.kind not in counted:
            counted.add(piece.kind)
            out.append(f" [{kinds[piece.kind]}+ like this]" if severity(text) >= TROUBLE else "")
        last, line = index, piece.line
    if last < (end := next(reversed(pieces))):
        out.append(_cut(pieces, last, end + 1))
    return "".join(out).removeprefix("\n")


def _cut(pieces: dict[int, Piece], before: int, after: int) -> str:
    """The mark for what lies between two pieces. A line is named if any of it is missing."""
    first = pieces[before + 1].line if before + 1 in pieces else pieces[before].line + 1
    last = pieces[after - 1].line if after - 1 in pieces else pieces[after].line - 1
    if first < last:
        return f"\n[… lines {first}-{last} cut]"
    return f"\n[… line {min(first, last + 1)} cut]"
