"""The JIT decorators, which hold all Numba options, and the directory of compiled code."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core.codegen import get_host_cpu_features

from islands.kernels.cache_file import ChecksummedCacheFile

Function = Callable[..., Any]  # Numba type-checks the calls, with its own numeric promotion rules

# No fastmath, so sums are identical on every CPU. No Numba runtime, so hot loops count no references.
_OPTIONS = {"error_model": "numpy", "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


def compute_cache_key(source_directory: Path) -> str:
    """Hash all Python source under `source_directory`, its path, the CPU features and the versions.

    Numba's own key covers one file, so it misses a change to a callee in another file.
    """
    source = b"".join(path.read_bytes() for path in sorted(source_directory.rglob("*.py")))
    cpu_features = numba.config.CPU_FEATURES or get_host_cpu_features()  # type: ignore[attr-defined]
    environment = f"{numba.__version__} {sys.version} {source_directory} {cpu_features}"
    return hashlib.sha256(source + environment.encode()).hexdigest()[:16]


def _create_cache_directory() -> Path:
    """Return a writable directory specific to the kernel source and the CPU."""
    cpu_name = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()  # type: ignore[attr-defined]
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    directory = Path(root) / "islands" / f"{compute_cache_key(Path(__file__).parent)}-{cpu_name}"
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):  # fall back to compiling in every process
        directory = Path(tempfile.mkdtemp(prefix="islands-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


CACHE_DIRECTORY = _create_cache_directory()


def jit_entry(function: Function) -> Function:
    """Compile `function` as an entry point that Python can call, cached in `CACHE_DIRECTORY`."""
    previous_directory = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(CACHE_DIRECTORY)  # type: ignore[attr-defined]
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    finally:
        numba.config.CACHE_DIR = previous_directory  # type: ignore[attr-defined]
    if cache := getattr(dispatcher, "_cache", None):  # absent with NUMBA_DISABLE_JIT
        # The stamp is the directory's key. Numba 0.61 uses the source's mtime, which a reinstall changes.
        cache._cache_file = ChecksummedCacheFile(
            cache.cache_path, cache._impl.filename_base, source_stamp=CACHE_DIRECTORY.name
        )
        # Numba first imports its whole compiler, for 0.3 s. Kernels without its runtime need none of it.
        cache.load_overload = cache._load_overload
    return dispatcher


def jit_internal(function: Function) -> Function:
    """Compile `function` for calls from other kernels only."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


def jit_inline(function: Function) -> Function:
    """Compile `function` inline into the kernels that call it, to avoid the call overhead."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)  # type: ignore[call-overload]
