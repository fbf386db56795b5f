"""Samples of every stored format, built through the public API alone.

`python -m tests.stored.samples FOLDER` writes them. The folder `v1` holds what format version 1
wrote, and is never written again: a new version gets a folder of its own.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

import restride as rs

ARRAY_SHAPES = (
    "f32[3,5]{0,1}",
    "f32[3,5]{1,0:T(2,2)}",
    "bf16[4,8]{1,0:T(2,4)(2,1)}",
    "s16[2,3,4]{2,0,1:T(*,2,3)L(16)S(1)}",
    "s8[2,3]{0,1:pad(3,5)fill(lowest)}",
    "f64[2,3]{1,0:pad(2,4)fill(highest)}",
    "u4[3,5]{0,1:E(4)}",
    "pred[3,5]{1,0:T(2,2)E(1)}",
    "s16[5]{0:E(20)}",
    "f32[2,3]sparse{7}",
)
OTHER_SHAPES = (
    "(f32[2]{0}, (s8[], token[]), opaque[])",
    "f8e4m3fn[<=4,?]{1,0}",
    "(x: f32[2], (unknown): s32[]) -> (f32[2], pred[])",
)
PARTS = "u8[2,3]", "u8[2,3]", "f32[2,1]"


def values_of(shape):
    """An array of this shape. Its values fit every type."""
    shape = rs.parse_shape(shape)
    return (np.arange(shape.size) * 3 % 7).astype(shape.element_type.dtype).reshape(shape.dims)


def values():
    shapes = [rs.parse_shape(text) for text in (*ARRAY_SHAPES, *OTHER_SHAPES)]
    return [
        *shapes,
        *(shape.layout for shape in shapes[: len(ARRAY_SHAPES)]),
        rs.partition((8, 16, 5), 6, even=True),
        rs.ShapeTree.from_values("(f32[2], (s8[]))", [1, "two", None, 4.0]),
        rs.ElementType.bf16,
        rs.PaddingValue.LOWEST,
    ]


def plans():
    """Between them, these and their inverses hold every step."""
    made = {
        "transpose": rs.plan_transpose("u8[2,3,4]", (2, 0, 1), dtype="f4", order="F"),
        "concat": rs.plan_concat(PARTS, 1),
        "flat concat": rs.plan_concat(PARTS, None),
    }
    for text in ARRAY_SHAPES:
        plain = text.partition("]")[0] + "]"
        made[text] = rs.plan_relayout(plain, text)
    return made | {f"inverse of {name}": plan.inverse for name, plan in made.items()}


def trees():
    weights = values_of("f32[2,3]")
    return [
        {"w": weights, "b": (weights[0], None)},
        [values_of("s8[3]"), {"z": weights, "a": values_of("bf16[2]")}],
    ]


def every_operator(x):
    """For a float32 array of shape (rows, 64, 96), in torch or JAX."""
    left, right = rs.split(rs.transpose(x, (0, 2, 1)), axis=1, sizes=(32, 64))
    image = rs.pack(rs.concat([right, left], 1)[0], "{1,0:T(8,128)}")
    return rs.stack([rs.unpack(image, "f32[96,64]{1,0:T(8,128)}")] * 2, -1)


def exported_program(path):
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            return every_operator(x)

    program = torch.export.export(Model(), (torch.zeros(2, 64, 96),))
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, path)


def serialized_executable():
    import jax
    from jax.experimental import serialize_executable

    # JAX would record where this file lies.
    every_operator.__code__ = every_operator.__code__.replace(co_filename="samples.py")
    jax.config.update("jax_traceback_in_locations_limit", 0)
    with rs.config(engine="native", threads=2):
        executable = jax.jit(every_operator).lower(np.zeros((2, 64, 96), "f4")).compile()
    return jax.__version__, serialize_executable.serialize(executable)[0]


def write(folder):
    folder.mkdir()
    texts = {
        "buffers": {text: rs.pack(values_of(text), text).tobytes().hex() for text in ARRAY_SHAPES},
        "shapes": [str(rs.parse_shape(text)) for text in (*ARRAY_SHAPES, *OTHER_SHAPES)],
    }
    (folder / "text.json").write_text(json.dumps(texts, indent=1) + "\n")
    pickles = {"values": values(), "plans": plans(), "trees": list(map(rs.tree.ravel, trees()))}
    for name, content in pickles.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(content))
    exported_program(folder / "program.pt2")
    version, executable = serialized_executable()
    (folder / f"jax-{version}.executable").write_bytes(executable)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
