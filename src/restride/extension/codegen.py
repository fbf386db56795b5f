"""What an adapter needs to generate code of its own. Importing this loads LLVM."""

from restride.native.codegen.compiler import compiled, immortal
from restride.native.codegen.ir import (
    INT,
    VOID,
    WORD_BYTES,
    Function,
    Number,
    Record,
    Value,
    Words,
    size_of,
)
from restride.native.codegen.python import (
    ArrayFields,
    address_in,
    builtin,
    c_call,
    capsule_pointer,
    from_int,
    has_type,
    return_none,
)
from restride.native.runtime.execution import new_execution, prepare_result, work
from restride.native.runtime.pages import advise_huge_pages
from restride.native.runtime.tables import read_operands
