"""Wall time of a function, and wall time and peak memory of a command with all its child processes."""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def measure_seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    """Call `function` with `arguments` and `options`, and return its wall time."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_command(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Return the seconds, and the peak gigabytes of proportional set size, in which a shared page counts once."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if exit_code := process.wait(1):
                raise subprocess.CalledProcessError(exit_code, command)
            return time.perf_counter() - start, peak_bytes / 1e9
        total_bytes = 0
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total_bytes += member.memory_full_info().pss
        peak_bytes = max(peak_bytes, total_bytes)
