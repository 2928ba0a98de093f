"""Imports aiogram without building the validators of its hundreds of types.

aiogram marks its types to be built on first use, then builds them all at import to resolve their
forward references. Here each type is only handed the names that it will need. This leans on the
insides of aiogram and pydantic, so versions that were not tested get the plain import.
"""

from importlib import import_module
from importlib.metadata import version
from typing import Any

import pydantic

TESTED = {"aiogram": "3.34.", "pydantic": "2.14."}


def load() -> None:
    """Call this before anything else imports aiogram."""
    if not all(version(name).startswith(known) for name, known in TESTED.items()):
        return
    model: Any = pydantic.BaseModel
    rebuild = vars(model)["model_rebuild"]

    def postpone(cls: Any, /, _parent_namespace_depth: int = 2, **options: Any) -> Any:
        if cls.__module__.startswith("aiogram."):
            return None
        # Another thread's model. The depth counts frames, and this is one more.
        depth = _parent_namespace_depth and _parent_namespace_depth + 1
        return rebuild.__func__(cls, _parent_namespace_depth=depth, **options)

    model.model_rebuild = classmethod(postpone)
    try:
        aiogram = import_module("aiogram")
    finally:
        model.model_rebuild = rebuild
    names = vars(aiogram.types) | {"Default": aiogram.client.default.Default}
    for cls in (*vars(aiogram.types).values(), *vars(aiogram.methods).values()):
        if isinstance(cls, type(model)):
            cls.__pydantic_parent_namespace__ = names
