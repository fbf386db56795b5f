"""Calls of restride on one tensor of shape (4, 6, 5), each beside the same in plain torch."""

import torch
from torch.nn.functional import pad

import restride as rs

SHAPE = 4, 6, 5
LAYOUT = rs.parse_layout("{1,0:T(2,4)}")
INDICES = torch.tensor([[5, 0, 0], [-1, 2, -4]])
PLAN = rs.plan_transpose("f64[4,6,5]", (1, 2, 0))


def tiled(x):
    return pad(x, (0, 3)).reshape(3, 2, 2, 4).permute(0, 2, 1, 3).flatten()


PAIRS = {
    "transpose": (lambda x: rs.transpose(x, (2, 0, 1)), lambda x: x.permute(2, 0, 1)),
    "cast": (
        lambda x: rs.swapaxes(x, 0, -1, dtype=torch.float32),
        lambda x: x.transpose(0, -1).contiguous().float(),
    ),
    "fortran": (lambda x: rs.copy(x[:, ::2], order="F"), lambda x: x[:, ::2]),
    "concat": (
        lambda x: rs.concat([x, x[:, :2].float(), x.new_empty(0)], 1),
        lambda x: torch.cat([x, x[:, :2].float()], 1),
    ),
    "flatten": (
        lambda x: rs.concat([x, x[0]], None),
        lambda x: torch.cat([x.flatten(), x[0].flatten()]),
    ),
    "stack": (lambda x: rs.stack([x, 2 * x], -1), lambda x: torch.stack([x, 2 * x], -1)),
    "padded stack": (
        lambda x: rs.stack([x, x[:, :4]], pad=7.0),
        lambda x: torch.stack([x, pad(x[:, :4], (0, 0, 0, 2), value=7.0)]),
    ),
    "block": (
        lambda x: rs.block([[x[0], x[1]], [x[2], x[3]]]),
        lambda x: torch.cat([torch.cat([x[0], x[1]], 1), torch.cat([x[2], x[3]], 1)]),
    ),
    "split": (lambda x: rs.split(x, axis=1, sizes=(1, 5))[1], lambda x: x[:, 1:]),
    "unstack": (lambda x: rs.unstack(x, axis=2)[3], lambda x: x[..., 3]),
    "pack": (lambda x: rs.pack(x[0], LAYOUT), lambda x: tiled(x[0])),
    "unpack": (
        lambda x: rs.unpack(tiled(x[0]), "f64[6,5]{1,0:T(2,4)}"),
        lambda x: x[0],
    ),
    "plan": (lambda x: PLAN(x), lambda x: x.permute(1, 2, 0)),
    "left-padded stack": (
        lambda x: rs.stack([x[0], x[1, :4]], pad=7.0, pad_to=8, pad_side="left"),
        lambda x: torch.stack([pad(y, (0, 0, 8 - len(y), 0), value=7.0) for y in (x[0], x[1, :4])]),
    ),
    "rearrange": (
        lambda x: rs.rearrange(x, "a (b p) c -> (p a) c b", p=2),
        lambda x: x.unflatten(1, (3, 2)).permute(2, 0, 3, 1).flatten(0, 1),
    ),
    "scaled": (
        lambda x: rs.transpose(x, (2, 0, 1), scale=x[0, :, 0], offset=0.5),
        lambda x: x.permute(2, 0, 1) * x[0, :, 0] + 0.5,
    ),
}
# Where a compiler or autograd looks on, these may be left to torch's own operations.
SELECTIONS = {
    "take": (lambda x: rs.take(x, INDICES, 1), lambda x: x[:, INDICES]),
    "flip": (lambda x: rs.flip(x, (0, 2)), lambda x: x.flip(0, 2)),
    "roll": (lambda x: rs.roll(x, (1, -2), (0, 2)), lambda x: x.roll((1, -2), (0, 2))),
    "tile": (lambda x: rs.tile(x, (2, 1, 1, 3)), lambda x: x.tile(2, 1, 1, 3)),
    "repeat": (lambda x: rs.repeat(x, 3, 1), lambda x: x.repeat_interleave(3, 1)),
    "pad": (lambda x: rs.pad(x, (1, 2), constant_values=3), lambda x: pad(x, (1, 2) * 3, value=3)),
    "reflect": (
        lambda x: rs.pad(x, {1: 2, 2: (1, 3)}, "reflect"),
        lambda x: pad(x, (1, 3, 2, 2), "reflect"),
    ),
    "new axis": (
        lambda x: rs.rearrange([x, 2 * x], "n a b c -> a (b 2) (n c)"),
        lambda x: torch.cat([x, 2 * x], 2).repeat_interleave(2, 1),
    ),
    "scaled pad": (
        lambda x: rs.pad(x, 1, constant_values=9, scale=2.0, offset=x[0, 0, 0]),
        lambda x: pad(x * 2 + x[0, 0, 0], (1,) * 6, value=9),
    ),
}
# No kernel makes this cast.
COMPLEX_PAIR = (
    lambda x: rs.swapaxes(x, 0, -1, dtype=torch.complex128),
    lambda x: x.transpose(0, -1).to(torch.complex128),
)
ALL_PAIRS = {**PAIRS, "complex": COMPLEX_PAIR}


def sample(*batch, **keywords):
    return torch.randn(*batch, *SHAPE, dtype=torch.float64, **keywords)
