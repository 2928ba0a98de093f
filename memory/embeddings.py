"""The optional model: loads it, and keeps any failure of it away from search."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from brain.words import Words

if TYPE_CHECKING:
    from memory.meaning import Encode, Meaning

log = logging.getLogger(__name__)

OFF = Words("Search goes by words; embeddings are off.", "按关键词搜索；语义向量未启用。")
WAITING = Words(
    "Search goes by words until the embedding model is loaded.", "语义模型加载之前，按关键词搜索。"
)
ON = Words("Search goes by words and meaning.", "按关键词和语义搜索。")
FAILED = Words(
    "Search goes by words alone, since embeddings failed: {why}",
    "语义向量出错，目前只按关键词搜索：{why}",
)


def installed() -> bool:
    return all(
        map(find_spec, ["onnx", "onnxruntime", "huggingface_hub", "safetensors", "tokenizers"])
    )


class Embeddings:
    def __init__(self, wanted: bool, encode: Encode | None = None) -> None:
        self._encode = encode
        self.wanted = wanted and (encode is not None or installed())
        self.meaning: Meaning | None = None
        self.failure: Words | None = None

    def load(self, download: bool = True) -> None:
        """Slow the first time. It touches no store, so any thread may call it."""
        if not self.wanted or self.meaning:
            return
        with self.guarded():
            from memory.meaning import Meaning

            if self._encode is None:
                from memory.encoder import Encoder

                self._encode = Encoder(download)
            self.meaning, self.failure = Meaning(self._encode), None

    def status(self) -> Words:
        return self.failure or (ON if self.meaning else WAITING if self.wanted else OFF)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a download, a native library: anything may be raised
            log.debug("embeddings failed", exc_info=True)
            why = f"{type(error).__name__}: {str(error)[:200]}"
            self.meaning, self.failure = None, FAILED.format(why=why)
