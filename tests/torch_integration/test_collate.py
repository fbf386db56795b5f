from collections import namedtuple

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader, default_collate

import restride as rs
from restride_torch import collate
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
