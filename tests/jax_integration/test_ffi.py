import gc
import re
from pathlib import Path

import jax
import jaxlib
import numpy as np
import pytest

import restride as rs
import restride_jax
from restride_jax.ffi import abi, handler, target
from restride_jax.ffi.description import TARGET, describe, parse
from tests.jax_integration.support import arrays, assert_same, compiled

HEADER = Path(jaxlib.__file__).parent / "include/xla/ffi/api/c_api.h"
STORED = (
    '{"inputs":[[[2,3],"uint8",2]],"steps":[["cast",["float32"]],'
    '["pad",[[2,4]],"float32","000080bf"],["join",0,[1]],["permute",[1,0]],["slice",[[4,3]]],'
    '["reshape",[[12]]],["split",0,[[[6,2]]]]],"threads":2,"isa":"host"}'
)


def test_the_stored_format_keeps_its_meaning():
    assert restride_jax.register()
    x = np.arange(6, dtype=np.uint8).reshape(2, 3)
    call = jax.ffi.ffi_call("restride_move_v1", [jax.ShapeDtypeStruct((6,), np.float32)] * 2)
    np.testing.assert_array_equal(
        call(x, x + 6, plan=STORED), [[0, 3, 6, 1, 4, 7], [2, 5, 8, -1, -1, -1]]
    )
    assert describe(*parse(STORED)) == STORED


def test_an_unknown_description_is_an_error():
    assert restride_jax.register()
    (x,) = arrays((2,))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"cannot load its kernel.*unknown step"):
        jax.ffi.ffi_call(TARGET, x)(x, plan='{"inputs":[],"steps":[["fold"]]}')


def test_a_program_lives_as_long_as_its_executable():
    def compile_transpose(x):
        with rs.config(engine="native"):
            executable = compiled(rs.transpose, x)
        target.program_for.cache_clear()
        return executable

    x, y, z = arrays((13, 17), (13, 18), (13, 19))
    executable = compile_transpose(x)
    address = [*target._states][-1]
    program = target._states[address][1]
    compile_transpose(y)
    assert target._states[address][1] is program
    assert_same(executable(x), x.T)

    del executable
    jax.clear_caches()
    gc.collect()
    compile_transpose(z)
    assert not any(held is program for _, held in target._states.values())


def test_the_abi_is_that_of_jaxlibs_header():
    header = HEADER.read_text()
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M\w+ (\d+)", header))
    assert major == abi.VERSION[0]
    assert minor >= abi.VERSION[1]
    functions = re.findall(r"  _XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\)", header)
    theirs = [name.replace("_", "").lower() for name in functions]
    # A minor version may rename a function, as 0.6 does two that the handler never calls.
    called = set(re.findall(r"api\.(\w+)", Path(handler.__file__).read_text()))
    assert len(called) == 6
    for name in called:
        place = abi.Api._fields.index(name) - abi.Api._fields.index("error_create")
        assert theirs[place] == name.replace("_", "")
