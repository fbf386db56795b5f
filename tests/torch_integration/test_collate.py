import pickle
from collections import OrderedDict, UserDict, deque, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader, default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

import restride as rs
from restride_torch import Collate, collate
from tests.native_runs import recorded
from tests.processes import run_python

Pair = namedtuple("Pair", "image label")


def images(count=6):
    return list(torch.randint(256, (count, 320, 480, 3), dtype=torch.uint8).permute(0, 3, 1, 2))


def test_results_are_those_of_default_collate(native_runs):
    batch = [
        {"pair": Pair(image, i), "rest": (np.full((50, 60), i).T, 0.5, torch.ones(2)), "name": "a"}
        for i, image in enumerate(images())
    ]
    native_runs.clear()
    result, expected = collate(batch), default_collate(batch)
    assert result.pop("name") == expected.pop("name")
    assert type(result["pair"]) is Pair
    assert_close(result, expected, rtol=0, atol=0)
    assert len(native_runs) == 2


def test_odd_batches_are_left_to_torch():
    x = torch.ones(50, 50)
    assert collate([x, x.double()]).dtype == torch.float64
    assert collate([x.clone().requires_grad_(), x]).requires_grad
    for batch, cause in ([x, x[1:]], "equal size"), ([x.to_sparse()], "sparse"):
        with pytest.raises(RuntimeError, match=cause):
            collate(batch)


def collate_and_report(batch):
    with pytest.MonkeyPatch.context() as patch, rs.config(threads=2):
        runs = recorded(patch)
        result = collate(batch)
    return result, result.is_shared(), len(runs)


@pytest.mark.filterwarnings("ignore:This DataLoader", "ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_after_the_parent_used_threads(start):
    samples = images(12)
    rs.transpose(torch.randn(1024, 1024).sin())
    keywords = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
    loader = DataLoader(samples, 6, collate_fn=collate_and_report, **keywords)
    batches, shared, native_runs = zip(*loader, strict=True)
    assert torch.equal(torch.cat(batches), torch.stack(samples))
    assert (shared, native_runs) == ((True, True), (1, 1))


def test_first_import_after_a_fork():
    run_python("""
        import os, signal, torch
        torch.set_num_threads(2)
        x = torch.randn(1024, 1024).sin()
        if not os.fork():
            signal.alarm(60)
            import restride
            os._exit(int((restride.transpose(x).numpy() != x.numpy().T).any()))
        assert os.wait()[1] == 0
    """)


def crops(count=12):
    photos = np.random.default_rng(0).integers(0, 256, (count, 50, 60, 3), "u1")
    return [
        x[n:, n:][:32, :32, :][:, :: 1 - 2 * (n % 2)].transpose(2, 0, 1)
        for n, x in enumerate(photos)
    ]


SCALE, OFFSET = np.float32([[[0.1]], [[0.2]], [[0.3]]]), torch.tensor([[[-1.0]], [[0]], [[1]]])


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("wrap", [np.asarray, lambda x: torch.from_numpy(x.copy())])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_views_are_stacked_and_normalised_in_one_pass(native_runs, memory_format, wrap, dtype):
    options = {
        "dtype": (dtype, None, None),
        "scale": (SCALE, None, None),
        "offset": (OFFSET, None, None),
    }
    collator = pickle.loads(pickle.dumps(Collate(**options, memory_format=memory_format)))
    native_runs.clear()
    batch, labels, names = collator([(wrap(x), n, "a") for n, x in enumerate(crops())])
    assert [run.nbytes for run in native_runs if run.scales] == [batch.nbytes]
    expected = torch.from_numpy(np.stack(crops())).float() * torch.from_numpy(SCALE) + OFFSET
    assert torch.equal(batch, expected.to(dtype))
    assert batch.is_contiguous(memory_format=memory_format)
    assert (labels.dtype, labels.tolist(), names) == (torch.int64, [*range(12)], ("a",) * 12)
    batch.resize_(2 * batch.numel())


def test_the_default_takes_flipped_and_swapped_arrays():
    assert torch.equal(collate(crops()), torch.from_numpy(np.stack(crops())))
    assert collate([np.arange(3, dtype=">i2")]).tolist() == [[0, 1, 2]]
    assert collate([np.arange(3), np.ones(3, "f4")]).dtype == torch.float32


class Tagged(UserDict):
    def __init__(self, tag, **items):
        super().__init__(items)
        self.tag = tag


@pytest.mark.parametrize(
    "sample",
    [
        "text",
        (1, 2.5, True, np.float32(1), b"x"),
        [[1, 2], ["a", "b"]],
        {"a": Pair("x", np.ones(2, "f2")), "b": deque([1, 2]), "c": "y"},
        OrderedDict(z=np.array(3), y=(torch.ones(2), "s")),
        MappingProxyType({"a": 1}),
        Tagged("t", a=np.ones(2)),
        range(2),
    ],
    ids=lambda sample: type(sample).__name__,
)
def test_every_other_field_is_as_from_default_collate(sample):
    result, expected = collate([sample] * 3), default_collate([sample] * 3)
    assert (type(result), repr(result)) == (type(expected), repr(expected))
    assert getattr(result, "tag", None) == getattr(expected, "tag", None)


def test_a_users_own_collators_are_asked(monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, Pair, lambda batch, **_: len(batch))
    assert collate([{"a": Pair(1, 2)}] * 3) == {"a": 3}


@dataclass
class Sentence:
    ids: list
    labels: torch.Tensor
    number: int


def test_token_lists_are_padded():
    samples = [Sentence([7] * n, torch.ones(n, dtype=torch.int64), n) for n in (0, 2)]
    batch = Collate(pad={"ids": 0, "labels": -100}, pad_to={"ids": 3}, pad_side={"ids": "left"})(
        samples
    )
    assert (batch.ids.dtype, batch.ids.tolist()) == (torch.int64, [[0, 0, 0], [0, 7, 7]])
    assert (batch.labels.tolist(), batch.number.tolist()) == ([[-100, -100], [1, 1]], [0, 2])
    with pytest.raises(
        ValueError, match=r"tree\['ids'\]: item 1 is longer on axis 0 than pad_to=1"
    ):
        Collate(pad=0, pad_to=1)(samples)


@pytest.mark.filterwarnings("ignore:This DataLoader")
def test_workers_write_shared_memory_and_compile_only_in_the_first_epoch():
    run_python("""
        import numpy as np, torch, restride_torch
        from torch.utils.data import DataLoader
        from restride.native.codegen import compiler
        collate = restride_torch.Collate(dtype=torch.float16, scale=0.5)
        def report(samples):
            before, batch = len(compiler._addresses), collate(samples)
            return batch, batch.is_shared(), len(compiler._addresses) - before
        samples = [np.full((70, 80), 4, "i2").T] * 4
        loader = DataLoader(samples, 4, collate_fn=report, num_workers=1)
        (first,), (second,) = loader, loader
        assert (second[0] == 2).all() and first[1] and second[1]
        assert 0 < first[2] <= 4 and second[2] == 0, (first[2], second[2])
    """)


def test_lists_as_real_samples_have_them():
    samples = [
        {"ids": np.int16([1]), "boxes": [], "spans": [(0, 1)], "words": [], "label": 1},
        {
            "ids": [50_000, 2],
            "boxes": [[1, 2]],
            "spans": [(0, 1), (2, 3)],
            "words": ["a"],
            "label": 0,
        },
    ]
    batch = Collate(pad=0)(samples)
    assert batch.pop("words") == [[], ["a"]]
    assert {key: x.tolist() for key, x in batch.items()} == {
        "ids": [[1, 0], [50_000, 2]],
        "boxes": [[[0, 0]], [[1, 2]]],
        "spans": [[[0, 1], [0, 0]], [[0, 1], [2, 3]]],
        "label": [1, 0],
    }
    ids, mask, label = Collate(pad=(0, 0, None), pad_side="left")(
        [[[5], [1], 7], [[5, 6], [1, 1], 8]]
    )
    assert (ids.tolist(), mask.tolist(), label.tolist()) == (
        [[0, 5], [5, 6]],
        [[0, 1], [1, 1]],
        [7, 8],
    )


def test_advice():
    with pytest.raises(TypeError, match="pass pad=0"):
        Collate(pad_to=4)
    with pytest.raises(TypeError, match="pass scale=1 too"):
        Collate(dtype=torch.int64)([np.ones(2)])
    assert Collate(dtype=torch.int64, scale=1)([np.ones(2)]).tolist() == [[1, 1]]
