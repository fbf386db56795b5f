"""Let `torch.compile` trace the public functions, without importing torch or slowing a call."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

TRACEABLE: list[Callable[..., Any]] = []


def traceable(function: Function) -> Function:
    """Name a stand-in for dynamo, which could not follow caches, parsers and addresses."""
    name = f"{function.__module__}:{function.__name__}"

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        # Dynamo carries out imports, so this works even as the first call in a process.
        from restride_torch.dynamo import call

        return call(name, args, kwargs)

    function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
    TRACEABLE.append(function)
    return function
