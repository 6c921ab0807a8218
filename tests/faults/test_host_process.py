"""Calling kpray as a library leaves the process-wide state of the calling program unchanged."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, faulthandler, gc, logging, os, random, signal, sys
import numpy, ray.data, ray.tune, torch, transformers
import kpray

class RecordingLibrary(ctypes.CDLL):
    def __getattr__(self, name):
        assert name != "mallopt"
        return super().__getattr__(name)

def get_state():
    context, mask = ray.data.DataContext.get_current(), open("/proc/self/status").read().split("SigCgt:")[1].split()
    return {
        "environment": dict(os.environ),
        "levels": [logging.getLogger(name).level for name in ("", "ray", "ray.data", "ray.tune", "ray.air")],
        "ray_formatters": [handler.formatter for handler in logging.getLogger("ray").handlers],
        "data_context": (context.enable_progress_bars, context.execution_options.preserve_order),
        "transformers": (transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()),
        "threads": torch.get_num_threads(),
        "rngs": (torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[1].tolist()),
        "python_signal_handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "native_signal_handlers": int(mask[0], 16) & 0x7FFFFFFF,
        "faulthandler": faulthandler.is_enabled(),
        "gc": (gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()),
    }

ctypes.CDLL = RecordingLibrary
sweep, model = sys.argv[1:]
expected = get_state()
kpray.run(sweep, quiet=True)
kpray.train("dev.jsonl", "saved", method="finetune", settings={"model": model, "epochs": 1}, folds=0)
kpray.load("saved")("A text about printers.")
print([name for name, value in get_state().items() if value != expected[name]])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_library_calls_leave_the_host_process_unchanged(sweep_file, tiny_model, tmp_path):
    path = sweep_file({"sampler": "cluster", "embedder": str(tiny_model), "pool_size": 9})
    environment = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    command = [sys.executable, "-c", PROGRAM, path, tiny_model]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400)
    assert (result.stdout, result.stderr) == ("[]\n", "")
