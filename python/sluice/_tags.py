"""Tags, which belong to a thread."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from . import _native

Function = TypeVar("Function", bound=Callable[..., Any])


class _Thread(threading.local):
    def __init__(self) -> None:
        self.entered: list[tag] = []  # innermost last
        self.outside: str | None = None  # what C code had set before the first


_thread = _Thread()


class tag:
    """Puts this thread's allocations under a name, in a `with` block or as a decorator.

    Tags nest, and the innermost counts.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a tag is a str, as in sluice.tag("model"), not {type(name).__name__}')
        self._name = name

    def __enter__(self) -> None:
        if not _thread.entered:
            _thread.outside = _native.get_tag()
        _native.set_tag(self._name)
        _thread.entered.append(self)

    def __exit__(self, *exception: object) -> None:
        # Generators and tasks can leave their blocks in any order, and on another thread.
        entered = _thread.entered
        if self in entered:
            del entered[-1 - entered[::-1].index(self)]
            _native.set_tag(entered[-1]._name if entered else _thread.outside)

    def __call__(self, function: Function) -> Function:
        if inspect.isasyncgenfunction(function):
            raise TypeError(
                "a tag cannot decorate an async generator; use `with` between its awaits"
            )

        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from self._in_each_step(function(*arguments, **keywords)))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await self._in_each_step(function(*arguments, **keywords))

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(Function, functools.wraps(function)(wrapper))

    @types.coroutine
    def _in_each_step(self, steps: Any) -> Generator[Any, Any, Any]:
        """Runs a generator or a coroutine, with the tag lifted whenever it is suspended."""
        advance, value = steps.send, None
        while True:
            try:
                with self:
                    # In a list, to be handed over: a name here would keep an array alive.
                    yielded = [advance(value)]
            except StopIteration as end:
                return end.value
            try:
                advance, value = steps.send, (yield yielded.pop())
            except BaseException as error:
                advance, value = steps.throw, error
