import errno
import io
import os
import pickle
import signal
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy_format

import restride as rs
from restride.cli import main
from restride.files.npy import NpyFile
from restride.files.sizes import byte_count
from tests.processes import run_python

VALUES = np.random.default_rng(0).integers(0, 30000, (23, 31, 17), np.int16)


@pytest.fixture(autouse=True)
def _in_a_folder_with_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", VALUES)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def refusal(capsys, *options, destination="out.npy"):
    """The one line that the command prints. It must leave the folder as it was."""
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["convert", "in.npy", destination, *options]) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("old_order", "CF")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("memory", [1000, "7kB", "1GB"])
def test_every_permutation_and_order(old_order, order, memory, native_runs):
    np.save("in.npy", VALUES.copy(old_order))
    for axes in permutations(range(3)):
        rs.convert("in.npy", "out.npy", axes, order=order, memory=memory, overwrite=True)
        assert Path("out.npy").read_bytes() == saved(VALUES.transpose(axes).copy(order))
    assert native_runs
    assert sorted(os.listdir()) == ["in.npy", "out.npy"]


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    ("version", "dtype"),
    [
        ((1, 0), ">i4"),
        ((2, 0), "<f8"),
        ((3, 0), [("Δ", ">u2"), ("b", "f4")]),
        (None, np.dtype("u1,f8", align=True)),
        (None, "M8[s]"),
        (None, "U5"),
    ],
)
def test_versions_and_dtypes(version, dtype):
    x = VALUES.astype(dtype)
    with open("in.npy", "wb") as file:
        npy_format.write_array(file, x, version)
    rs.convert("in.npy", "out.npy", order="F", memory="20kB")
    result = np.load("out.npy")
    assert (result.dtype, result.flags.f_contiguous) == (x.dtype, True)
    assert np.array_equal(result, x)


@pytest.mark.parametrize("dims", [(), (0,), (3, 0, 2), (1, 1), (1, 900, 1)], ids=str)
def test_trivial_shapes(dims):
    x = np.arange(np.prod(dims, dtype=int)).reshape(dims)
    np.save("in.npy", x)
    rs.convert("in.npy", "out.npy", range(len(dims))[::-1], memory=1000)
    assert Path("out.npy").read_bytes() == saved(x.T.copy())


def test_the_command(capsys):
    options = ["--axes", "(2, 0, 1)", "--order", "f", "--dtype", "float32", "--memory", "10 kB"]
    assert main(["convert", "in.npy", "out.npy", *options]) == 0
    assert Path("out.npy").read_bytes() == saved(VALUES.transpose(2, 0, 1).astype("f4", order="F"))
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rs.convert("in.npy", "out.npy")
    assert "100%" in capsys.readouterr().err


def test_a_file_can_replace_itself():
    os.chmod("in.npy", 0o600)
    assert main(["convert", "in.npy", "in.npy", "--axes", "2,1,0", "--overwrite"]) == 0
    assert np.array_equal(np.load("in.npy"), VALUES.T)
    assert os.stat("in.npy").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(VALUES)[:-1], "is truncated"),
        (saved(VALUES)[:40], "is truncated"),
        (saved(VALUES)[:7], "is truncated"),
        (saved(np.array([{}])), "pickled"),
        (saved(VALUES, np.savez), "not a .npy file"),
        (pickle.dumps(VALUES), "not a .npy file"),
        (b"", "not a .npy file"),
        (saved(VALUES).replace(b"17), }", b"17    "), "header"),
        (saved(VALUES).replace(b"<i2", b"<q9"), "header"),
        (saved(VALUES).replace(b"(23,", b"(-3,"), "header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(content, message, capsys):
    Path("in.npy").write_bytes(content)
    assert message in refusal(capsys)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--axes", "0,1"], "rank 3"),
        (["--dtype", "uint8"], "pass --casting unsafe"),
        (["--dtype", "bfloat16"], "cannot hold bfloat16"),
        (["--memory", "256"], "give a unit"),
        (["--memory", "1,5GB"], "expected a size"),
    ],
)
def test_bad_options(options, message, capsys):
    assert message in refusal(capsys, *options)


@pytest.mark.parametrize(
    ("destination", "message"),
    [("in.npy", "pass --overwrite"), (".", "not a regular file"), ("no/out.npy", "'no/out.npy'")],
)
def test_bad_destinations(destination, message, capsys):
    assert message in refusal(capsys, destination=destination)


@pytest.mark.parametrize("name", ["u8", "f16"])
def test_ambiguous_dtypes_are_not_guessed(name, capsys):
    with pytest.raises(SystemExit):
        main(["convert", "in.npy", "out.npy", "--dtype", name])
    assert "to XLA but" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "count"),
    [("256MB", 256e6), (" 256 mb ", 256e6), ("1.5G", 1.5e9), ("2MiB", 2 << 20), ("4096B", 4096)],
)
def test_sizes(text, count):
    assert byte_count(text) == count


@pytest.mark.parametrize("call", ["posix_fallocate", "pwritev"])
def test_a_full_disk(call, capsys, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("out.npy").write_text("precious")
    monkeypatch.setattr(os, call, full, raising=False)
    assert "No space left on device: 'out.npy'" in refusal(capsys, "--overwrite")


def test_short_writes_are_finished(monkeypatch):
    monkeypatch.setattr(os, "pwritev", lambda file, parts, at: os.pwrite(file, parts[0][:99], at))
    rs.convert("in.npy", "out.npy")
    assert Path("out.npy").read_bytes() == saved(VALUES)


def test_many_runs_take_no_call_from_python(monkeypatch):
    x = np.arange(3000 * 2000, dtype="i4").reshape(3000, 2000)
    np.save("big.npy", x)
    calls, read = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *run: calls.append(run) or read(*run))
    rs.convert("big.npy", "out.npy", (1, 0), memory="8MB")
    assert np.array_equal(np.load("out.npy"), x.T)
    assert len(calls) < 500


def test_a_source_that_shrinks_meanwhile(monkeypatch):
    np.save("big.npy", np.ones((3000, 2000), "i4"))
    monkeypatch.setattr(NpyFile, "write", lambda *_: os.truncate("big.npy", 20_000_001))
    with pytest.raises(ValueError, match="truncated while in use"):
        rs.convert("big.npy", "out.npy", (1, 0), memory="8MB")
    assert not Path("out.npy").exists()


def test_a_replacement_reaches_the_disk_first(monkeypatch):
    Path("out.npy").write_text("precious")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(Path("out.npy").read_bytes()))
    rs.convert("in.npy", "out.npy", overwrite=True)
    assert seen == [b"precious"]


def test_a_private_file_stays_private_meanwhile(monkeypatch):
    Path("in.npy").chmod(0o600)
    modes, write = [], NpyFile.write
    monkeypatch.setattr(
        NpyFile, "write", lambda file, *rest: modes.append(file.path.stat()) or write(file, *rest)
    )
    rs.convert("in.npy", "in.npy", overwrite=True)
    assert {status.st_mode & 0o777 for status in modes} == {0o600}


def test_arrays_after_the_first_are_not_replaced():
    Path("in.npy").write_bytes(both := saved(VALUES) * 2)
    with pytest.raises(ValueError, match="more bytes after its array"):
        rs.convert("in.npy", "in.npy", overwrite=True)
    assert Path("in.npy").read_bytes() == both


def test_records_of_many_fields_keep_their_gaps():
    record = np.dtype(",".join(["u1,f8"] * 300), align=True)
    x = np.full(3 * record.itemsize, 0x11, "u1").view(record)
    np.save("records.npy", x)
    rs.convert("records.npy", "out.npy", memory=1e6)
    assert Path("out.npy").read_bytes().endswith(x.tobytes())


def test_a_field_that_the_format_cannot_name():
    np.save("records.npy", np.zeros(3, [("a", "f4")]))
    with pytest.raises(TypeError, match="cannot hold bfloat16"):
        rs.convert("records.npy", "out.npy", dtype=[("a", rs.ElementType.bf16.dtype)])


def test_a_file_that_appears_meanwhile_is_kept(monkeypatch):
    monkeypatch.setattr(NpyFile, "write", lambda *_: Path("out.npy").write_text("precious"))
    with pytest.raises(FileExistsError):
        rs.convert("in.npy", "out.npy")
    assert Path("out.npy").read_text() == "precious"
    assert len(os.listdir()) == 2


@pytest.mark.parametrize(("number", "files"), [(signal.SIGKILL, 3), (signal.SIGINT, 2)])
def test_a_kill_leaves_the_old_output(number, files):
    Path("out.npy").write_text("precious")
    run_python(
        "import os, restride as rs\n"
        f"os.preadv = lambda *_: os.kill(os.getpid(), {int(number)})\n"
        "rs.convert('in.npy', 'out.npy', overwrite=True)",
        status=-number,
    )
    assert Path("out.npy").read_text() == "precious"
    assert len(os.listdir()) == files


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resident_memory_stays_within_the_budget():
    x = npy_format.open_memmap("in.npy", "w+", "u4", (400, 500, 410))
    x[7, 8] = np.arange(410)
    ended = run_python(
        "import restride as rs\n"
        "rs.convert('in.npy', 'out.npy', (2, 1, 0), memory='32MB')\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(ended.stdout) * 1024 < 32e6 + 150e6
    assert np.array_equal(np.load("out.npy", mmap_mode="r")[:, 8, 7], x[7, 8])
    os.remove("out.npy")
