"""What can only be seen in a process of its own."""

from pathlib import Path

import pytest

from tests.jax_integration.support import run_script
from tests.processes import run_python


def test_on_four_devices():
    cases = Path(__file__).with_name("sharded_cases.py")
    run_python(
        "import pytest; raise SystemExit(pytest.main())",
        "-q",
        "-p",
        "no:cacheprovider",
        cases,
        JAX_NUM_CPU_DEVICES="4",
    )


def test_importing_neither_starts_jax_nor_loads_llvm():
    run_script("""
        import sys
        assert "llvmlite" not in sys.modules
        jax.config.update("jax_num_cpu_devices", 3)  # This raises once a backend has started.
        assert len(jax.devices()) == 3
    """)


def test_a_refused_version_falls_back_to_the_callback():
    result = run_script("""
        from restride_jax.ffi import abi
        abi.VERSION = 99, 0
        x = np.arange(1 << 20, dtype=np.float32).reshape(512, -1)
        lowered = jax.jit(rs.transpose).lower(x)
        assert "callback" in lowered.as_text()
        assert np.array_equal(lowered.compile()(x), x.T)
        assert not restride_jax.register()
    """)
    assert result.stderr.count("jaxlib refused") == 1


def test_stored_executables_run_in_a_new_process(tmp_path):
    setup = f"""
        import pathlib, pickle
        from jax.experimental import serialize_executable
        path = pathlib.Path({str(tmp_path / "executable")!r})
        x = np.arange(1 << 20, dtype=np.float32).reshape(512, -1)
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    """
    compile_and_run = """
        executable = jax.jit(rs.transpose).lower(x).compile()
        assert "restride_move_v1" in executable.as_text()
        assert np.array_equal(executable(x), x.T)
    """
    save = """
        path.write_bytes(pickle.dumps(serialize_executable.serialize(executable)))
    """
    was_cached = """
        assert "/jax/compilation_cache/cache_hits" in events
    """
    load = """
        assert restride_jax.register()
        loaded = serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))
        assert np.array_equal(loaded(x), x.T)
    """
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    run_script(setup + compile_and_run + save, **cache)
    run_script(setup + compile_and_run + was_cached, **cache)
    run_script(setup + load)


@pytest.mark.parametrize("engine", ["native", "callback"])
def test_exit_with_work_pending(engine):
    result = run_script(f"""
        def step(_, x):
            return rs.transpose(x) + 1

        with rs.config(engine={engine!r}):
            jax.jit(lambda x: jax.lax.fori_loop(0, 200, step, x))(jnp.ones((1024, 1024)))
    """)
    assert "Traceback" not in result.stderr


def test_inside_a_users_own_callback():
    run_script("""
        x = jnp.arange(1 << 22, dtype=np.float32).reshape(2048, 2048)

        @jax.jit
        def twice(x):
            on_host = lambda x: rs.transpose(np.asarray(x))
            return jax.pure_callback(on_host, x, rs.transpose(x))

        assert all(np.array_equal(y, x) for y in [twice(x) for _ in range(4)])
    """)


@pytest.mark.parametrize(
    "removal",
    [
        "import jax.experimental.buffer_callback as module; del module.buffer_callback",
        "import jax._src.lax.lax as module; hide(module, '_convert_element_type')",
        "import jax.interpreters.mlir as module; del module.SPMDAxisContext",
    ],
)
def test_a_missing_private_name_leaves_the_work_to_xla(removal):
    result = run_python(
        f"""
        import sys, types, jax, numpy as np, restride as rs
        def hide(module, name):
            sys.modules[module.__name__] = shell = types.ModuleType(module.__name__)
            vars(shell).update({{k: v for k, v in vars(module).items() if k != name}})
        {removal}
        x = jax.numpy.arange(1 << 20, dtype="f4").reshape(512, -1)
        assert "custom_call" not in jax.jit(rs.transpose).lower(x).as_text()
        assert np.array_equal(rs.stack([x, x], 1), np.stack([x, x], 1))
        assert jax.grad(lambda x: rs.transpose(x).sum())(x).all()
        """,
        PYTHONWARNINGS="always",
    )
    assert result.stderr.count("lacks a name") == 1
