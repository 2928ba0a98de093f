"""Makes `import anthropic` load only the parts that get used.

The SDK's packages re-export thousands of API types, one module each, and a plain import loads them
all. Here a package imports a name's module when that name is first asked for. Asked for any other
name, it runs its real `__init__`, so no part of the SDK is lost.
"""

import ast
import importlib
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

CHECKED = "2.25."  # other versions are imported plainly


def defer_sdk() -> None:
    """Call before the first `import anthropic`."""
    if _Finder not in sys.meta_path and metadata.version("anthropic").startswith(CHECKED):
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "anthropic" and not name.startswith("anthropic.types"):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith("__init__.py"):
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        exports = {
            alias.asname or alias.name: ("." * node.level + node.module, alias.name)
            for node in ast.parse(self.get_data(self.path)).body
            if isinstance(node, ast.ImportFrom) and node.module
            for alias in node.names
        }

        def look_up(name: str) -> object:
            if name in exports:
                source, original = exports[name]
                return getattr(importlib.import_module(source, self.name), original)
            if find_spec(f"{self.name}.{name}"):
                return importlib.import_module(f"{self.name}.{name}")
            del vars(module)["__getattr__"]
            SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = look_up
