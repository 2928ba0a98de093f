"""Reads what people write against a model, and names each mistake with its place."""

import difflib
import json
import re
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from brain.storage import read_text
from brain.words import Problem, Words

NOT_JSON = Words(
    "{path}, line {line}: not valid JSON at {found!r} ({why}).",
    "{path} 第 {line} 行：{found!r} 处不是有效的 JSON（{why}）。",
)
TRAILING_COMMA = Words("no comma may follow the last entry", "最后一项后面不能有逗号")
TWICE = Words("{path}: {key!r} is given twice.", "{path}：{key!r} 出现了两次。")
UNKNOWN = Words("{key} is not a known name.", "{key} 不是已知的名称。")
NEAREST = Words(
    "{key} is not a known name. Did you mean {near}?", "{key} 不是已知的名称，是不是想写 {near}？"
)
MISSING = Words("{key} is missing.", "缺少 {key}。")
WRONG = Words("{key}: {why}", "{key} 的值有误：{why}")


def read_json(path: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Problem(TWICE.format(path=path, key=key))
            found[key] = value
        return found

    try:
        return json.loads(read_text(path), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 1]  # one character: the rest may be a key
        trailing = re.search(r",\s*[]}]$", error.doc[: error.pos + 1]) or "trailing" in error.msg
        why = TRAILING_COMMA if trailing else error.msg
        words = NOT_JSON.format(path=path, line=error.lineno, found=found, why=why)
        raise Problem(words) from None


def check[Shape: BaseModel](shape: type[Shape], data: object, source: object) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise Problem(mistakes(shape, error, source)) from None


def mistakes(shape: type[BaseModel], error: ValidationError, source: object) -> Words:
    """Values are never quoted, since they may be secret."""
    found = []
    for mistake in error.errors()[:10]:
        key = ".".join(map(str, mistake["loc"]))
        if mistake["type"] == "extra_forbidden":
            near = difflib.get_close_matches(str(mistake["loc"][-1]).lower(), _names(shape), 1)
            found.append(NEAREST.format(key=key, near=near[0]) if near else UNKNOWN.format(key=key))
        elif mistake["type"] == "missing":
            found.append(MISSING.format(key=key))
        else:
            why = mistake["msg"].removeprefix("Value error, ")
            found.append(WRONG.format(key=key, why=why) if key else Words(why, why))
    return Words(
        "\n".join(f"{source}: {words.en}" for words in found),
        "\n".join(f"{source}：{words.zh}" for words in found),
    )


def _names(shape: Any, depth: int = 8) -> set[str]:
    if not depth:
        return set()
    fields = getattr(shape, "model_fields", {})
    inner = [*get_args(shape), *(field.annotation for field in fields.values())]
    return set(fields).union(*(_names(part, depth - 1) for part in inner))
