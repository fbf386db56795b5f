import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import restride as rs
from restride.bench.cases import Case
from restride.bench.measure import measure
from restride.cli import main
from tests.bench.random_cases import random_cases

TILED = "f32[3,5]{1,0:T(2,2)}"


def test_the_module_is_the_command():
    done = subprocess.run(
        [sys.executable, "-m", "restride", "--help"], capture_output=True, text=True
    )
    assert all(command in done.stdout for command in ("bench", "show", "convert"))


def test_bench_times_one_shape_beside_each_peer(capsys):
    assert main(["bench", "u8[64,48,3]", "--axes", "(2, 0, 1)", "--dtype", "float32"]) == 0
    heading, row = capsys.readouterr().out.splitlines()[:2]
    assert {"numpy", "torch", "jax", "restride", "gain", "copy"} <= set(heading.split())
    assert row.split()[:3] == ["u8[64,48,3]", "36.0", "KB"]


def test_the_benchmark_checks_results_before_it_times(monkeypatch):
    monkeypatch.setattr("restride.transpose", lambda x, *_, **__: x.copy())
    with pytest.raises(AssertionError, match="ours gave a wrong result"):
        measure(Case("square", "transpose", "float32", (9, 9), (1, 0)))


def test_random_cases_are_seeded():
    first, again, other = (list(random_cases(seed, 20, 1e3, 1e6)) for seed in (1, 1, 2))
    assert first == again != other


def test_show_prints_offsets_from_an_argument_or_a_saved_file(capsys, monkeypatch):
    assert main(["show", TILED]) == 0
    picture = capsys.readouterr().out
    assert "17" in picture
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{TILED}\r\n".encode("utf-8-sig")))
    )
    assert main(["show", "-"]) == 0
    assert capsys.readouterr().out == picture


@pytest.mark.parametrize(
    "subject",
    [[TILED], [TILED, "--partition", "3"], ["s8[3,5]", "--axes", "1,0"], [TILED, "--to", "{0,1}"]],
)
def test_show_saves_svg(tmp_path, subject):
    assert main(["show", *subject, "--svg", str(tmp_path / "x.svg")]) == 0
    assert ElementTree.parse(tmp_path / "x.svg").getroot().tag.endswith("svg")


def test_show_explains_a_plan(capsys):
    assert main(["show", "f32[4096,4096]", "--axes", "1,0"]) == 0
    assert "kernel: tile" in capsys.readouterr().out
    assert main(["show", "f32[4096,2048]{0,1}", "--axes", "1,0"]) == 0
    assert "kernel: rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["show", "f32[3,\x1b[2J"], ["bench", "f32[2,2]", "--axes", "0"]]
)
def test_an_error_is_plain_text_with_no_traceback(capsys, arguments):
    assert main(arguments) == 1
    error = capsys.readouterr().err
    assert error.startswith("restride: ")
    assert "\x1b" not in error


def test_an_error_in_a_shape_points_at_its_place(capsys):
    assert main(["show", "f32[3,5]{1;0}"]) == 1
    assert capsys.readouterr().err.splitlines()[1:] == ["  f32[3,5]{1;0}", "            ^"]
    assert main(["show", "F32[2,3]"]) == 1
    assert "writes F32 as f32" in capsys.readouterr().err


@pytest.mark.parametrize("axes", [["--axes", "-1,0,1"], ["--axes=-1,0,1"], ["--axes", "-1, -3, 1"]])
def test_axes_may_start_with_a_negative_one(capsys, axes):
    assert main(["show", "f32[2,3,4]", *axes]) == 0
    assert "permute (2, 0, 1)" in capsys.readouterr().out


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"restride {rs.__version__}\n"
