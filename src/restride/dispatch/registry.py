"""Find the adapter for an array's type, loading it on first use."""

from collections.abc import Callable
from functools import lru_cache

from restride.dispatch.adapter import Adapter, Arrays
from restride.threads import import_late

_registered: dict[type, Adapter] = {}

_MODULES = {
    "numpy.ma": "restride.dispatch.masked",
    "torch": "restride_torch",
    "jax": "restride_jax",
    "jaxlib": "restride_jax",
    "dask.array": "restride_dask",
    "xarray.core.dataarray": "restride.dispatch.labelled",
    "h5py": "restride.dispatch.stores",
    "zarr": "restride.dispatch.stores",
}
"""For types from these packages, the module whose `ADAPTER` serves them."""
_MARKS_OF_LABELS = "columns", "column_names", "colnames", "iloc", "get_loc"


def register_adapter(array_type: type, adapter: Adapter) -> None:
    """Send arrays of this type, and of its subclasses, to `adapter`."""
    _registered[array_type] = adapter
    _find.cache_clear()


@lru_cache(maxsize=256)
def _find(array_type: type) -> Adapter:
    for base in array_type.__mro__:
        if base in _registered:
            return _registered[base]
        for package, module in _MODULES.items():
            if f"{base.__module__}.".startswith(f"{package}.") and _is_array(base):
                return _load(module)
    refuse_labelled(array_type)
    from_numpy = any(base.__module__ == "numpy" for base in array_type.__mro__)
    if hasattr(array_type, "__array_namespace__") and not from_numpy:
        return _load("restride.dispatch.array_api")
    return _load("restride.dispatch.numpy_arrays")


# Under the cache's own signature, mypy would doubt that a class is hashable.
adapter_for: Callable[[type], Adapter] = _find


def refuse_labelled(cls: type) -> None:
    """Raise for the tables of any library, and for whatever else is indexed by labels."""
    from_xarray = any(base.__module__.startswith("xarray.") for base in cls.__mro__)
    if from_xarray or any(hasattr(cls, name) for name in _MARKS_OF_LABELS):
        loaded = "x" if hasattr(cls, "__array__") else "x.collect()"
        is_table = not from_xarray and (hasattr(cls, "columns") or hasattr(cls, "column_names"))
        matrix = (
            f"for a matrix of its columns call stack_columns({loaded}), or " if is_table else ""
        )
        raise TypeError(
            f"a {cls.__name__} has labels, which would be lost; {matrix}"
            f"put them in one order and pass np.asarray({loaded}), or use its own methods"
        )


def _is_array(cls: type) -> bool:
    # h5py's views of a dataset, such as `astype` gives, have no chunks and are read like lists.
    return hasattr(cls, "shape") and (
        not cls.__module__.startswith("h5py.") or hasattr(cls, "chunks")
    )


def _load(module: str) -> Adapter:
    adapter: Adapter = import_late(module).ADAPTER
    return adapter


def common_adapter(arrays: Arrays, out: Arrays | None = None) -> Adapter:
    if out and (adapter := adapter_for(type(out[0]))).is_store:
        return adapter
    types = list(dict.fromkeys(map(type, arrays)))
    adapter = adapter_for(types[0])
    for cls in types[1:]:
        other = adapter_for(cls)
        if other.takes(adapter):
            adapter = other
        elif not adapter.takes(other):
            number = [*map(type, arrays)].index(cls)
            raise TypeError(
                f"operand {number} belongs to {other.name}, but operand 0 to {adapter.name}; "
                "convert them to one library first"
            )
    return adapter
