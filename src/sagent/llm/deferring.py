"""Putting off the SDK's hundreds of models, which sagent never uses, until one is asked for."""

import pkgutil
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_CATALOGUES = ("openai.types", "openai.types.chat", "openai.types.responses")  # they only gather their modules' names


class DeferringModels(SourceFileLoader):
    """For `sys.meta_path`: loads a catalogue as if each of its imports were marked `lazy`."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, _: ModuleType | None = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _CATALOGUES else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        parts = pkgutil.iter_modules(module.__path__, f"{self.name}.")
        vars(module)["__lazy_modules__"] = {part.name for part in parts}
        super().exec_module(module)
