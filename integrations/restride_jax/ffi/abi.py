"""The structs of jaxlib's `xla/ffi/api/c_api.h`, as words.

Each starts with its size and a chain of extensions. An enum fills the low half of its word.
"""

from typing import NamedTuple

VERSION = 0, 3
"""What the handler declares. Later minor versions rename and append, but move nothing."""
METADATA_EXTENSION = 1
INSTANTIATE_STAGE = 0
INVALID_ARGUMENT, RESOURCE_EXHAUSTED = 3, 8


class CallFrame(NamedTuple):
    struct_size: int
    extension_start: int
    api: int
    ctx: int
    stage: int
    args_struct_size: int
    args_extension_start: int
    args_size: int
    args_types: int
    args: int
    rets_struct_size: int
    rets_extension_start: int
    rets_size: int
    rets_types: int
    rets: int
    attrs_struct_size: int
    attrs_extension_start: int
    attrs_size: int
    attrs_types: int
    attrs_names: int
    attrs: int


class Api(NamedTuple):
    struct_size: int
    extension_start: int
    version_struct_size: int
    version_extension_start: int
    version: int
    internal_api: int
    error_create: int
    error_get_message: int
    error_destroy: int
    handler_register: int
    stream_get: int
    type_register: int
    execution_context_get: int
    state_set: int
    state_get: int
    device_memory_allocate: int
    device_memory_free: int
    thread_pool_schedule: int
    thread_pool_num_threads: int


class Buffer(NamedTuple):
    struct_size: int
    extension_start: int
    dtype: int
    data: int


class ByteSpan(NamedTuple):
    ptr: int
    len: int


class MetadataExtension(NamedTuple):
    struct_size: int
    type: int
    next: int
    metadata: int


class Metadata(NamedTuple):
    struct_size: int
    version_struct_size: int
    version_extension_start: int
    version: int
    """The major number in the low half, and the minor in the high."""
    traits: int
    state_type_id: int


class TypeInfo(NamedTuple):
    struct_size: int
    extension_start: int
    deleter: int
