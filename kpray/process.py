"""Process-wide state: tuned in kpray's own processes, and restored in a program that uses kpray as a library."""

import ctypes
import gc
import logging
import os
import platform
import random
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Parameters of glibc's `mallopt`.
TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP", "SIGUSR1")]


def tune_allocators() -> None:
    """Tune memory allocation for training. Call this before torch's first allocation.

    It cannot be undone, so only the command line and Ray workers call it.
    """
    # Huge pages make allocating a gigabyte of optimizer state six times faster.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # By default glibc returns freed activations to the kernel, and each step would page-fault them in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def limit_spin_waits() -> None:
    """Make idle compute threads sleep sooner. Call this before importing NumPy or torch.

    torch and NumPy each have a thread per core. By default those spin for milliseconds after each operation, which
    takes the cores from the other library and from other processes.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # The base-2 logarithm of the number of cycles.


@contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the garbage collector, which would repeatedly traverse a growing heap of long-lived objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def optimize_imports() -> Iterator[None]:
    """Wrap a Ray worker's imports of torch and transformers, which take longer than a small trial.

    They create about a million permanent objects, which are then exempt from garbage collection. This also calls
    `tune_allocators`, and cannot be undone.
    """
    tune_allocators()
    with disable_gc():
        yield
        gc.freeze()


def unblock_termination_signals() -> None:
    """Clear the signal mask that a worker inherits from the raylet, and would pass on to its own subprocesses."""
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, TERMINATION_SIGNALS)


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """On exit, restore the global RNGs, from which Ray draws, and the environment, which some imports change."""
    with override_environment({}), ExitStack() as stack, _preserve_torch_rng():
        import numpy as np  # The command line imports this module, and `--help` should not load NumPy.

        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        yield


@contextmanager
def disable_loggers(*names: str) -> Iterator[None]:
    """Make the named loggers emit only critical records until the block ends."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables`, and on exit restore the complete environment.

    Only the variables that differ are written, since other threads may be reading the environment.
    """
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original.items() - os.environ.items())


@contextmanager
def _preserve_torch_rng() -> Iterator[None]:
    """Restore torch's generators without importing torch or initializing CUDA.

    If the block is the first to import torch, the generators get a random seed on exit.
    """
    torch = sys.modules.get("torch")
    cpu_state = torch.get_rng_state() if torch else None
    cuda_seed = torch.initial_seed() if torch else None  # `torch.manual_seed` gives CUDA the same seed as the CPU.
    cuda_states = torch.cuda.get_rng_state_all() if torch and torch.cuda.is_initialized() else None
    try:
        yield
    finally:
        if torch:
            if cuda_states:
                torch.cuda.set_rng_state_all(cuda_states)
            elif torch.initial_seed() != cuda_seed:
                torch.cuda.manual_seed_all(cuda_seed)
            torch.set_rng_state(cpu_state)
        elif "torch" in sys.modules:
            sys.modules["torch"].seed()
