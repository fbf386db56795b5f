"""Time what case files alone do not: gradients, sharing cores with torch, and collating."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import torch
from torch.testing import assert_close
from torch.utils.data import default_collate

import restride as rs
import restride_torch
from restride.bench.cases import Case
from restride.bench.contenders import as_tensors
from restride.bench.measure import least_times

BATCHES = (32, 224, 224, 3), (128, 224, 224, 3), (8, 720, 1280, 3), (256, 32, 32, 3)


def transposes(case):
    """The input, and then restride's way and torch's."""
    (x,) = as_tensors(case.inputs())
    dtype = getattr(torch, case.result_dtype.name)
    return (
        x,
        lambda: rs.transpose(x, case.axes, dtype=dtype),
        lambda: x.permute(case.axes).to(dtype, memory_format=torch.contiguous_format).contiguous(),
    )


def with_gradients(case):
    x, *ways = transposes(case)
    if not x.is_floating_point():
        return None
    cotangent = ways[1]()
    x.requires_grad_()

    def forward_and_backward(way):
        x.grad = None
        way().backward(cotangent)
        return x.grad

    return [lambda way=way: forward_and_backward(way) for way in ways]


def alternating(case):
    """Ours in turn with a threaded operation of torch's. It should cost the sum of the two."""
    _, ours, _ = transposes(case)
    other = torch.ones(1 << 20)
    times = least_times({"ours": ours, "torch": other.neg_, "both": lambda: (ours(), other.neg_())})
    return times["ours"] + times["torch"], times["both"]


def collating(shape):
    batch = [
        torch.randint(256, shape[1:], dtype=torch.uint8).permute(2, 0, 1) for _ in range(shape[0])
    ]
    return lambda: restride_torch.collate(batch), lambda: default_collate(batch)


def compared(ours, theirs):
    assert_close(ours(), theirs(), rtol=0, atol=0)
    times = least_times({"ours": ours, "theirs": theirs})
    return times["theirs"], times["ours"]


def report(title, rows):
    print(f"\n{title}")
    ratios = []
    for name, (baseline, ours) in rows:
        ratios.append(baseline / ours)
        print(f"  {name:<40}{baseline * 1e3:9.3f} ms{ours * 1e3:9.3f} ms{ratios[-1]:7.2f}")
    if ratios:
        print(f"  mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.torch_extras", description=__doc__)
    parser.add_argument("file", type=Path, help="JSON that maps group names to lists of cases")
    parser.add_argument("--groups", nargs="+", default=["transpose-large"])
    parser.add_argument("--threads", type=int, help="for torch; a DataLoader worker has 1")
    parser.add_argument("--batch", type=int, nargs=4, action="append", metavar=tuple("NHWC"))
    arguments = parser.parse_args()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    groups = json.loads(arguments.file.read_text(encoding="utf-8-sig"))
    cases = [Case.of(fields) for group in arguments.groups for fields in groups[group]]
    cases = [case for case in cases if case.op == "transpose" and not case.steps]

    report(
        "forward plus backward: torch, restride",
        ((case.name, compared(*ways)) for case in cases if (ways := with_gradients(case))),
    )
    report(
        "beside torch's threads: timed apart, in turn",
        ((case.name, alternating(case)) for case in cases),
    )
    report(
        "HWC images viewed as CHW: default_collate, collate",
        ((str(shape), compared(*collating(shape))) for shape in arguments.batch or BATCHES),
    )


if __name__ == "__main__":
    main()
