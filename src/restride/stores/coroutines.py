"""Run a coroutine wholly on the calling thread, with whatever it would hand to other threads."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class _InlineLoop(asyncio.SelectorEventLoop):
    def run_in_executor(  # type: ignore[override]
        self, executor: object, function: Callable[..., Any], *arguments: Any
    ) -> asyncio.Future[Any]:
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


def is_loop_running() -> bool:
    """As in a notebook. A thread cannot run a second one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_inline(coroutine: Coroutine[Any, Any, Any]) -> Any:
    with asyncio.Runner(loop_factory=_InlineLoop) as runner:
        return runner.run(coroutine)
