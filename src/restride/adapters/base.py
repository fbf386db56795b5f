"""What an adapter is."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from restride.engines.passes import Host
from restride.plans.casting import Casting
from restride.plans.operands import Group, Operands, one_by_one
from restride.plans.plan import Request

Array = Any
Arrays = tuple[Array, ...]
Order = Literal["C", "F", "K"]


class Options(NamedTuple):
    """The keywords that all operations share, as the user gave them."""

    out: Arrays | None = None
    dtype: Any = None
    casting: Casting = "same_kind"
    order: Order = "C"


DEFAULTS = Options()


class Adapter(ABC):
    """Carries out requests on the arrays of one library."""

    name: str
    host = Host()
    """Whose threads move this library's plain memory."""

    @abstractmethod
    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        """The results: new arrays of this library, or those of `options.out`."""

    @abstractmethod
    def group_of(self, array: Array) -> Group:
        """The array's sizes and dtype, in NumPy's terms."""

    def quick_transpose(self, x: Array, axes: Any) -> Array | None:
        """The result of a call without keywords, if the library beats planning for so few items.

        Nothing has been checked yet. On bad input, return None and let `apply` word the error.
        """
        return None

    def quick_join(self, arrays: Any, axis: Any, stacks: bool) -> Array | None:
        """Like `quick_transpose`, for `concat` or `stack` of a list or tuple that is not empty."""
        return None

    def takes(self, other: "Adapter") -> bool:
        """Whether the other adapter's arrays may be joined with this one's."""
        return other is self

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        """How `apply` would go about it."""
        return [f"portable engine: each step is a call to {self.name}"]

    def writable_view(self, out: Array) -> NDArray[Any]:
        """The memory of an `out=` array, which arrays of another library are about to fill."""
        raise TypeError(f"out is an array of {self.name}, which cannot be written; drop out=")

    def will_write(self, out: Array) -> None:  # noqa: B027
        """Every check has passed, and the memory from `writable_view` is about to change."""


def check_out(results: Operands, out: Operands) -> None:
    """Raise unless `out` has the sizes and dtypes of `results`."""
    wanted, given = one_by_one(results), one_by_one(out)
    if len(wanted) != len(given):
        raise ValueError(f"out must hold {len(wanted)} arrays, got {len(given)}")
    for number, (result, array) in enumerate(zip(wanted, given, strict=True)):
        name = "out" if len(wanted) == 1 else f"out[{number}]"
        if array.dims != result.dims:
            raise ValueError(f"{name} has shape {array.dims}, but the result has {result.dims}")
        if array.dtype != result.dtype:
            raise TypeError(
                f"{name} has dtype {array.dtype}, but the result has {result.dtype}; "
                "pass dtype=out.dtype to cast"
            )
