import os
import signal
from pathlib import Path

import einops
import h5py
import numpy as np
import pytest
import zarr

import restride as rs
from restride.cli import main
from tests.memory import numbered, same_bytes, scaled
from tests.processes import run_python

X = numbered((20, 18, 14), "i2")
FORMATS = "npy", "zarr", "h5", "dat"


@pytest.fixture(autouse=True)
def _in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", X)
    X.tofile("in.dat")
    zarr.create_array("in.zarr", data=X, chunks=(5, 6, 7))
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("scan/raw", data=X, chunks=(5, 6, 7), compression=3)


def loaded(name, like):
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return file.get("data", file.get("scan/raw"))[...]
    if name.endswith(".dat"):
        return np.fromfile(name, like.dtype).reshape(like.shape)
    return np.load(name) if name.endswith(".npy") else zarr.open(name, mode="r")[...]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("old", FORMATS)
@pytest.mark.parametrize("new", FORMATS)
def test_every_pair(old, new):
    shape, expected = (
        "s16[20,18,14]" if old == "dat" else None,
        scaled(X.transpose(2, 0, 1), "f4", 0.5, 1),
    )
    rs.convert(
        f"in.{old}",
        f"out.{new}",
        (2, 0, 1),
        shape=shape,
        dtype="f4",
        scale=0.5,
        offset=1,
        memory="70kB",
    )
    assert same_bytes(loaded(f"out.{new}", expected), expected)
    assert len(os.listdir()) == 5
    before = contents()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        rs.convert(f"in.{old}", f"out.{new}", shape=shape)
    assert contents() == before
    rs.convert(f"in.{old}", f"out.{new}", shape=shape, overwrite=True)
    assert same_bytes(loaded(f"out.{new}", X), X)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_can_replace_itself(kind):
    name = f"in.{kind}"
    rs.convert(
        name, name, (2, 1, 0), shape="s16[20,18,14]" if kind == "dat" else None, overwrite=True
    )
    assert same_bytes(loaded(name, X.T), X.T)
    assert len(os.listdir()) == 4


def test_the_command():
    Path("probe.bin").write_bytes(b"header" + X.T.tobytes())
    options = "--shape", "s16[20,18,14]{0,1,2}", "--skip", "6", "--chunks", "3x20x21"
    pattern = "--pattern", "a (b p) c -> b a (p c)", "--sizes", " p = 3, "
    factors = "--dtype", "float32", "--scale", "2", "--offset", "-1e1"
    assert main(["convert", "probe.bin", "out.zarr/", *options, *pattern, *factors]) == 0
    result = zarr.open("out.zarr")
    assert result.chunks == (3, 20, 21)
    assert same_bytes(result[...], einops.rearrange(X, pattern[1], p=3).astype("f4") * 2 - 10)


def test_native_byte_order():
    np.save("big.npy", X.astype(">i2"))
    assert main(["convert", "big.npy", "out.npy", "--dtype", "native"]) == 0
    assert same_bytes(np.load("out.npy"), X)


def test_what_a_file_says_of_its_array_carries_over():
    with h5py.File("in.h5", "r+") as file:
        dataset = file["scan/raw"]
        dataset.attrs.update(unit="µV", gains=np.float32([1, 2]), origin=file.ref)
        dataset.dims[0].label = "time"
    with pytest.warns(UserWarning, match=r"cannot hold the attributes \['origin'\]"):
        rs.convert("in.h5", "out.zarr", (2, 0, 1))
    array = zarr.open("out.zarr")
    assert (array.chunks, array.metadata.dimension_names) == ((7, 5, 6), (None, "time", None))
    assert array.compressors == (zarr.codecs.GzipCodec(level=3),)
    assert dict(array.attrs) == {"unit": "µV", "gains": [1, 2]}

    array.attrs["stage"] = {"x": 1}
    rs.convert("out.zarr", "back.h5", (1, 2, 0), dataset="volume")
    with h5py.File("back.h5") as file:
        dataset = file["volume"]
        assert (dataset.chunks, dataset.compression_opts, dataset.dims[0].label) == (
            (5, 6, 7),
            3,
            "time",
        )
        assert (dataset.attrs["unit"], dataset.attrs["stage"]) == ("µV", '{"x": 1}')


def test_zarr_keeps_its_format_shards_fill_and_names():
    zarr.create_array(
        "a.zarr", data=X, chunks=(5, 6, 7), shards=(10, 6, 14), fill_value=-1, compressors=None
    )
    zarr.create_array("b.zarr", data=X, zarr_format=2, attributes={"_ARRAY_DIMENSIONS": [*"xyz"]})
    for name in "ab":
        rs.convert(f"{name}.zarr", f"{name}2.zarr", (2, 1, 0))
    first, second = zarr.open("a2.zarr"), zarr.open("b2.zarr")
    assert (first.shards, first.fill_value, first.compressors) == ((14, 6, 10), -1, ())
    assert (second.metadata.zarr_format, second.attrs["_ARRAY_DIMENSIONS"]) == (2, [*"zyx"])


def test_arrays_join_a_file_or_a_group():
    for name in "in.h5", "group.zarr":
        rs.convert("in.npy", name, dataset="first")
        rs.convert(name, name, (2, 1, 0), dataset=("first", "more/second"))
        with pytest.raises(ValueError, match=r"pass dataset= as one of .*'more/second'"):
            rs.convert(name, "out.npy")
        with pytest.raises(ValueError, match=r"not a dataset|more than one array"):
            rs.convert("in.npy", name, dataset="more", overwrite=True)
        for dataset, expected in ("first", X), ("more/second", X.T):
            rs.convert(name, "out.npy", dataset=dataset, overwrite=True)
            assert same_bytes(np.load("out.npy"), expected)
    assert same_bytes(loaded("in.h5", X), X)


@pytest.mark.parametrize(
    ("arguments", "keywords", "text"),
    [
        (("in.dat", "o.npy"), {"shape": "s16[20,18,15]"}, "has 10080 bytes, but s16.* takes 10800"),
        (("in.dat", "o.npy"), {"shape": "s16[20,18,14]", "skip": 2}, "after the 2 skipped"),
        (("in.dat", "o.npy"), {"shape": "s16[20,252]{1,0:T(2,2)}"}, "call unpack"),
        (("in.dat", "o.npy"), {}, "pass shape="),
        (("in.npy", "o.npy"), {"skip": 4}, "pass shape= too"),
        (
            ("in.dat", "in.dat"),
            {"shape": "s16[5000]", "skip": 80, "overwrite": True},
            "80 more bytes",
        ),
        (("in.h5", "o.npy"), {"dataset": "nothing"}, "no dataset 'nothing'"),
        (("in.npy", "o.npy"), {"chunks": (1, 1, 1)}, "has no chunks"),
        (("in.npy", "o.zarr"), {"chunks": (1, 1)}, "a positive size for each axis"),
        (("in.npy", "o.zarr"), {"dataset": "../x"}, "leads out"),
        (("in.npy", "o.h5"), {"order": "F"}, "C order"),
        (("in.npy", "o.h5"), {"dtype": rs.ElementType.bf16.dtype}, "cannot hold bfloat16"),
        (("in.npy", "o.zarr"), {"dtype": "i1"}, "does not fit int8"),
        (("in.npy", "in.h5"), {"dtype": "i1"}, "does not fit int8"),
        (("in.npy", "o.zarr"), {"memory": 2000}, "allow at least"),
        (("in.zarr/c", "o.npy"), {}, "no zarr array"),
        (("in.npy", "in.zarr/c"), {"overwrite": True}, "more than one array"),
        (("in.npy", "o.npy"), {"colour": 1}, "unexpected keyword"),
    ],
)
def test_a_refusal_changes_nothing(arguments, keywords, text):
    before = contents()
    with pytest.raises((TypeError, ValueError), match=text):
        rs.convert(*arguments, **keywords)
    assert contents() == before


def test_a_file_that_is_open_for_writing_is_left_alone():
    with h5py.File("in.h5", "r+"), pytest.raises(ValueError, match="close it first"):
        rs.convert("in.npy", "in.h5")
    rs.convert("in.npy", "in.h5")


@pytest.mark.parametrize("destination", ["in.h5", "in.zarr", "new.h5", "new.zarr"])
@pytest.mark.parametrize("mishap", ["kill", "full disk"])
def test_a_mishap_harms_nothing(destination, mishap):
    np.save("big.npy", np.random.default_rng(0).random((1000, 1000)))
    before = contents()
    setup = {
        "kill": "read = FlatFile.read\n"
        "FlatFile.read = lambda f, b: os.kill(os.getpid(), 9) if b.corner[0] > 500 else read(f, b)",
        "full disk": "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))",
    }
    ended = run_python(
        "import os, resource, sys\n"
        "from restride.cli import main\n"
        "from restride.files.flat import FlatFile\n"
        f"{setup[mishap]}\n"
        "options = '--chunks 100,100 --memory 1MB --overwrite'.split()\n"
        f"sys.exit(main(['convert', 'big.npy', {destination!r}, *options]))",
        status=-signal.SIGKILL if mishap == "kill" else 1,
    )
    kept = {
        path: data
        for path, data in contents().items()
        if mishap != "kill" or ".part" not in str(path)
    }
    assert kept == before
    assert mishap == "kill" or f"File too large: '{destination}'" in ended.stderr


def test_a_new_folder_is_no_more_readable_than_its_input():
    os.chmod("in.npy", 0o600)
    rs.convert("in.npy", "out.zarr")
    assert {
        path.stat().st_mode & 0o077 for path in (Path("out.zarr"), *Path("out.zarr").rglob("*"))
    } == {0}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_consolidated_group_learns_of_a_new_array_and_keeps_its_old_ones(version):
    zarr.open_group("g.zarr", zarr_format=version).create_array("a", data=X)
    zarr.consolidate_metadata("g.zarr")
    rs.convert("in.npy", "g.zarr/b")
    rs.convert("in.h5", "g.zarr", (2, 1, 0))
    for name, text in ("a", "keeps a copy of the metadata"), ("a/t", "is an array"):
        with pytest.raises(ValueError, match=text):
            rs.convert("in.npy", "g.zarr", (2, 1, 0), dataset=name, overwrite=True)
    group = zarr.open("g.zarr", mode="r")
    assert all(
        same_bytes(group[name][...], x) for name, x in {"a": X, "b": X, "scan/raw": X.T}.items()
    )


@pytest.mark.parametrize("name", ["far/scan/raw", "near/scan/raw", "tied", "axis", "tied/inner"])
def test_no_dataset_is_written_through_a_link_or_cut_from_its_scales(name):
    with h5py.File("links.h5", "w") as file:
        file["far"], file["near"] = h5py.ExternalLink("in.h5", "/"), h5py.SoftLink("/far")
        file["tied"], file["axis"] = X, np.arange(20)
        file["axis"].make_scale()
        file["tied"].dims[0].attach_scale(file["axis"])
    before = contents()
    with pytest.raises(ValueError, match="choose another name"):
        rs.convert("in.npy", "links.h5", dataset=name, overwrite=True)
    assert contents() == before


def test_fills_long_attributes_and_axes_that_can_grow():
    with h5py.File("a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=X, maxshape=(None, 18, 14), fillvalue=-999).attrs["long"] = (
            np.arange(20_000)
        )
    rs.convert("a.h5", "b.h5", (2, 1, 0), dtype="f4")
    with h5py.File("b.h5") as file:
        dataset = file["x"]
        assert (dataset.maxshape, dataset.fillvalue, dataset.attrs["long"][-1]) == (
            (14, 18, None),
            -999,
            19_999,
        )


@pytest.mark.filterwarnings("ignore:The data type")
def test_big_endian_records_and_raw_files():
    np.save("records.npy", np.array([(1, 2.0)], ">i4,>f4"))
    rs.convert("records.npy", "records.zarr")
    assert zarr.open("records.zarr")[...].tolist() == [(1, 2.0)]
    X.astype(">i2").tofile("big.raw")
    rs.convert("big.raw", "out.npy", shape=">s16[20,18,14]", dtype="=")
    assert same_bytes(np.load("out.npy"), X)
