"""Run a coroutine wholly on the calling thread, with whatever it would hand to other threads."""

import asyncio
import weakref
from collections.abc import Callable, Coroutine
from typing import Any


class _InlineLoop(asyncio.SelectorEventLoop):
    def run_in_executor(  # type: ignore[override]
        self, executor: object, function: Callable[..., Any], *arguments: Any
    ) -> asyncio.Future[Any]:
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


class InlineRunner:
    """For any number of threads. It reuses loops, since on Windows each takes up a TCP port."""

    def __init__(self) -> None:
        self._idle: list[asyncio.Runner] = []
        weakref.finalize(self, _close_loops, self._idle)

    @staticmethod
    def is_usable() -> bool:
        """Not where the thread is running a loop already, as in a notebook."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return True
        return False

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = asyncio.Runner(loop_factory=_InlineLoop)
        try:
            result = runner.run(coroutine)
        except BaseException:
            runner.close()  # This cancels the tasks that the error left behind.
            raise
        self._idle.append(runner)
        return result


def _close_loops(runners: list[asyncio.Runner]) -> None:
    """`Runner.close` would run its loop once more, which the collector's thread may not allow."""
    for runner in runners:
        runner.get_loop().close()
