import errno
import io
import os
import pickle
import signal
import sys
import tracemalloc
from itertools import permutations
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.lib import format as npy_format

import restride as rs
from restride.cli import main
from restride.files import npy
from restride.files.flat import FlatFile
from restride.limits import byte_count
from restride.shapes.checks import abridge
from tests.memory import leave_stale_memory
from tests.processes import run_python

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's files and signals")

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
    mode = os.stat("in.npy").st_mode
    assert main(["convert", "in.npy", "in.npy", "--axes", "2,1,0", "--overwrite"]) == 0
    assert np.array_equal(np.load("in.npy"), VALUES.T)
    assert os.stat("in.npy").st_mode == mode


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
    [
        ("in.npy", "pass --overwrite"),
        (".", "not a regular file"),
        ("no/out.npy", "out.npy'"),
        ("out.tif", "end the output's name in .npy"),
    ],
)
def test_bad_destinations(destination, message, capsys):
    assert message in refusal(capsys, destination=destination)


@pytest.mark.parametrize("name", ["u8", "u4"])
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


def files_that(monkeypatch, **methods):
    monkeypatch.setattr(npy, "FileIO", type("File", (io.FileIO,), methods))


@pytest.mark.parametrize("when", ["reserving", "writing"])
def test_a_full_disk(when, capsys, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("out.npy").write_text("precious")
    if when == "writing":
        files_that(monkeypatch, write=full)
    else:
        monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    assert f"{os.strerror(errno.ENOSPC)}: 'out.npy'" in refusal(capsys, "--overwrite")


def test_short_writes_are_finished(monkeypatch):
    files_that(monkeypatch, write=lambda file, data: io.FileIO.write(file, data[:99]))
    rs.convert("in.npy", "out.npy")
    assert Path("out.npy").read_bytes() == saved(VALUES)


@on_posix
def test_many_runs_take_no_call_from_python(monkeypatch):
    x, calls = np.arange(3000 * 2000, dtype="i4").reshape(3000, 2000), []
    np.save("big.npy", x)
    files_that(monkeypatch, seek=lambda *place: calls.append(place) or io.FileIO.seek(*place))
    rs.convert("big.npy", "out.npy", (1, 0), memory="8MB")
    assert np.array_equal(np.load("out.npy"), x.T)
    assert len(calls) < 500


def test_a_source_that_shrinks_meanwhile(monkeypatch):
    np.save("big.npy", np.ones((3000, 2000), "i4"))
    monkeypatch.setattr(FlatFile, "write", lambda *_: os.truncate("big.npy", 20_000_001))
    with pytest.raises(ValueError, match="truncated while in use"):
        rs.convert("big.npy", "out.npy", (1, 0), memory="8MB")
    assert not Path("out.npy").exists()


@pytest.mark.parametrize("old", [None, b"precious"])
def test_an_output_is_on_the_disk_before_it_takes_its_name(monkeypatch, old):
    out, seen = Path("out.npy"), []
    if old:
        out.write_bytes(old)
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.append(out.read_bytes() if out.exists() else None)
    )
    rs.convert("in.npy", "out.npy", overwrite=True)
    assert seen[0] == old


@on_posix
@pytest.mark.parametrize(("mode", "umask"), [(0o600, 0o022), (0o640, 0o022), (0o644, 0o077)])
def test_a_new_file_is_no_more_readable_than_its_input(mode, umask):
    os.chmod("in.npy", mode)
    umask = os.umask(umask)
    rs.convert("in.npy", "out.npy")
    assert os.stat("out.npy").st_mode & 0o777 == mode & ~os.umask(umask)


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="gives files away")
def test_owners_and_groups(capsys, monkeypatch):
    os.chown("in.npy", 1234, 5678)
    os.chmod("in.npy", 0o640)
    rs.convert("in.npy", "in.npy", (2, 1, 0), overwrite=True)
    rs.convert("in.npy", "shared.npy")
    assert (os.stat("in.npy").st_uid, os.stat("in.npy").st_gid) == (1234, 5678)
    assert os.stat("shared.npy").st_gid == 5678

    monkeypatch.setattr(os, "chown", Mock(side_effect=PermissionError))
    assert "write to another file" in refusal(capsys, "--overwrite", destination="in.npy")
    rs.convert("in.npy", "ours.npy")
    assert os.stat("ours.npy").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("i4", "int16", 70000),
        ("u8", "int64", 2**63),
        ("i4", "float16", 70000),
        (">f8", "float16", 1e6),
        ("c16", "complex64", 1e300j),
        ("U5", "U3", "hello"),
        ("S4", "U4", b"caf\xe9"),
        ("M8[s]", "M8[ns]", "9999-01-01"),
        ("m8[ms]", "m8[s]", 1500),
        ("i1,(2,)i4", "i1,(2,)i2", (1, (2, 70000))),
    ],
)
def test_a_value_that_does_not_fit_is_named(old, new, value, capsys):
    x = np.zeros((9, 40, 7), old)
    x[5, 31, 2] = value
    np.save("in.npy", x)
    options = "--dtype", new, "--axes", "1,2,0", "--memory", "4kB", "--overwrite"
    line = refusal(capsys, *options, destination="in.npy")
    assert f"{abridge(x[5, 31, 2])} at index (5, 31, 2)" in line
    assert "pass --casting unsafe" in line


def test_rounding_and_what_is_not_a_number_fit_and_unsafe_takes_the_rest():
    x = np.array([0.1, 1e-300, np.nan, -np.inf, 65504])
    np.save("in.npy", x)
    rs.convert("in.npy", "half.npy", dtype="f2")
    assert np.load("half.npy").tobytes() == x.astype("f2").tobytes()
    np.save("in.npy", np.array(["NaT", "2020-01-01"], "M8[s]"))
    rs.convert("in.npy", "days.npy", dtype="M8[D]")
    np.save("in.npy", [70000])
    rs.convert("in.npy", "wrapped.npy", dtype="i2", casting="unsafe")
    assert np.load("wrapped.npy").tolist() == [4464]


@pytest.mark.parametrize("name", ["U8", "S32"])
def test_numbers_become_text_only_when_told(name, capsys):
    assert "such as uint8 or int32" in refusal(capsys, "--dtype", name)
    assert main(["convert", "in.npy", "out.npy", "--dtype", name, "--casting", "unsafe"]) == 0
    assert np.array_equal(np.load("out.npy"), VALUES.astype(name))


def test_a_cast_to_a_padded_record_writes_no_stale_memory():
    np.save("in.npy", np.ones((10, 10), "u1,f4"))
    leave_stale_memory()
    rs.convert("in.npy", "out.npy", (1, 0), dtype=np.dtype("u1,f8", align=True))
    assert (
        Path("out.npy").read_bytes()[-1600:] == (b"\1" + bytes(7) + np.float64(1).tobytes()) * 100
    )


@on_posix
def test_a_private_file_stays_private_meanwhile(monkeypatch):
    Path("in.npy").chmod(0o600)
    modes, write = [], FlatFile.write
    monkeypatch.setattr(
        FlatFile, "write", lambda file, *rest: modes.append(file.path.stat()) or write(file, *rest)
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
    monkeypatch.setattr(FlatFile, "write", lambda *_: Path("out.npy").write_text("precious"))
    with pytest.raises(FileExistsError):
        rs.convert("in.npy", "out.npy")
    assert Path("out.npy").read_text() == "precious"
    assert len(os.listdir()) == 2


@on_posix
@pytest.mark.parametrize(("name", "files"), [("SIGKILL", 3), ("SIGINT", 2)])
def test_a_kill_leaves_the_old_output(name, files):
    number = getattr(signal, name)
    Path("out.npy").write_text("precious")
    run_python(
        "import os, signal, restride as rs\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.\n"
        f"rs.files.flat.FlatFile.read = lambda *_: os.kill(os.getpid(), {int(number)})\n"
        "rs.convert('in.npy', 'out.npy', overwrite=True)",
        status=-number,
    )
    assert Path("out.npy").read_text() == "precious"
    assert len(os.listdir()) == files


def test_the_buffers_stay_within_the_budget():
    x = npy_format.open_memmap("in.npy", "w+", "u4", (200, 250, 410))
    x[7, 8] = np.arange(410)
    rs.convert("in.npy", "first.npy", (2, 1, 0), memory="16MB")  # It also compiles the kernels.
    tracemalloc.start()
    rs.convert("in.npy", "out.npy", (2, 1, 0), memory="16MB")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 8e6 < peak < 17e6
    assert np.array_equal(np.load("out.npy", mmap_mode="r")[:, 8, 7], x[7, 8])
