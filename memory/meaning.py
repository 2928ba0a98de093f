"""Signals from sentence embeddings: what a row means, where its words differ from the query's."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from memory.index import Index, Row, Stretch
from memory.ranking import Signals, beside

NEWEST = 20_000  # rows of a shelf that are embedded and scanned; older ones are found by words
NEAREST = 30
UNRELATED = 0.25  # a cosine

Floats = NDArray[np.float32]
Encode = Callable[[str], Floats]


class Meaning:
    """A row is kept as its mean vector in bytes, and its tokens' vectors as one bit a dimension."""

    def __init__(self, encode: Encode) -> None:
        self.encode = encode
        self._shelves: dict[int, tuple[int, NDArray[np.int64], Floats]] = {}

    def embed(self, index: Index, limit: int) -> int:
        rows: list[Row] = []
        for shelf in index.shelves().values():
            rows += index.without_vectors(Stretch.of(shelf), NEWEST, limit - len(rows))
        encoded = [(row.n, self.encode(row.text)) for row in rows]
        with index.writing():
            for n, tokens in encoded:
                mean = tokens.mean(axis=0)
                small = np.round(mean * 127 / np.abs(mean).max()).astype(np.int8)
                index.set_vector(n, small.tobytes(), np.packbits(tokens > 0, axis=1).tobytes())
        return len(rows)

    def nearest(self, index: Index, stretches: Sequence[Stretch], asked: Floats) -> list[int]:
        found: list[int] = []
        for stretch in stretches:
            numbers, means = self._scanned(index, stretch.shelf, asked.shape[1])
            low, high = np.searchsorted(numbers, (stretch.low, stretch.high + 1))
            alike = means[low:high] @ _unit(asked.mean(axis=0))
            best = np.argsort(-alike)[:NEAREST]
            found += numbers[low:high][best[alike[best] > UNRELATED]].tolist()
        return found

    def measure(self, index: Index, rows: Sequence[Row], asked: Floats) -> Signals:
        """Each token of the query takes its best match in a row. No vectors count as average."""
        stored, width = index.vectors(row.n for row in rows), asked.shape[1]
        if not stored:
            return {}
        means = _unit(_matrix([mean for mean, _ in stored.values()], width))
        alike = dict(zip(stored, (means @ _unit(asked.mean(axis=0))).tolist(), strict=True))
        sought = _unit(asked[1:-1] if len(asked) > 2 else asked).T  # without the end marks
        matches = np.array(
            [(_bits(bits, width) @ sought).max(axis=0) for _, bits in stored.values()]
        )
        matches = (matches - matches.mean(axis=0)) / 2
        telling = (matches.max(axis=0) - np.median(matches, axis=0)) ** 2 + 1e-6
        best = dict(zip(stored, matches, strict=True))
        own = np.array([best.get(row.n, np.zeros_like(telling)) for row in rows])
        windows = [
            [i, *(j for j in near[:3] if j is not None)] for i, near in enumerate(beside(rows))
        ]
        return {
            "meaning": [max(alike.get(row.n, 0) - UNRELATED, 0) for row in rows],
            "token meaning": (own @ telling / telling.sum()).tolist(),
            "window meaning": [float(own[window].max(axis=0).mean()) for window in windows],
        }

    def _scanned(self, index: Index, shelf: int, width: int) -> tuple[NDArray[np.int64], Floats]:
        """The shelf's mean vectors in row order, topped up with those stored since last time."""
        nothing = 0, np.zeros(0, np.int64), np.zeros((0, width), np.float32)
        serial, numbers, means = self._shelves.get(shelf, nothing)
        if new := index.vectors_after(serial, Stretch.of(shelf)):
            numbers = np.concatenate([numbers, [n for _, n, _ in new]])
            means = np.concatenate([means, _unit(_matrix([mean for *_, mean in new], width))])
            kept = np.argsort(numbers)[-NEWEST:]
            serial, numbers, means = max(new)[0], numbers[kept], means[kept]
            self._shelves[shelf] = serial, numbers, means
        return numbers, means


def _matrix(rows: list[bytes], width: int) -> Floats:
    return np.frombuffer(b"".join(rows), np.int8).reshape(-1, width).astype(np.float32)


def _bits(packed: bytes, width: int) -> Floats:
    return np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(-1, width).astype(np.float32)


def _unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled
