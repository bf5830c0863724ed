"""install(): the settings, and an adapter for each framework."""

from __future__ import annotations

import functools
import importlib
from typing import NamedTuple, Protocol, cast

from . import _imports, _native


class _Adapter(Protocol):
    def has_started(self) -> bool:
        """Whether the framework has taken memory with an allocator of its own."""

    def activate(self) -> None:
        """Puts the framework on Sluice. Called once, when its module has been imported."""


class _Framework(NamedTuple):
    name: str
    module: str
    adapter: str

    def load_adapter(self) -> _Adapter:
        return cast(_Adapter, importlib.import_module(f".{self.adapter}", __package__))


_FRAMEWORKS = (_Framework("PyTorch", "torch", "_torch"),)

_watched: set[_Framework] = set()


def _activate(framework: _Framework) -> None:
    framework.load_adapter().activate()


def install(worker: object = None, /, **settings: object) -> None:
    """Puts every framework on Sluice, whether it has been imported yet or not."""
    new = [framework for framework in _FRAMEWORKS if framework not in _watched]
    for framework in new:
        if _imports.is_imported(framework.module) and framework.load_adapter().has_started():
            raise _native.Error(f"{framework.name} has already started its own allocator")
    _native.configure(",".join(f'{key}="{value}"' for key, value in settings.items()))
    for framework in new:
        _watched.add(framework)
        _imports.after_import(framework.module, functools.partial(_activate, framework))
