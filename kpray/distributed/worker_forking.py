"""Starting the fork server, which spares each worker of a new Ray instance seconds of imports."""

import importlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kpray.distributed import fork_server, ray_compat
from kpray.distributed.session import create_temp_directory
from kpray.process import override_environment

GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # Those of NVIDIA, AMD and WSL.
# torch and NumPy read these on import. A worker then sets torch's thread count, and NumPy's stays as set here.
_SERVER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "THP_MEM_ALLOC_ENABLE": "1"}


def can_fork_workers() -> bool:
    """Return whether this is a Linux machine without a GPU. CUDA in a fork of the server has not been tested."""
    return sys.platform == "linux" and not any(map(os.path.exists, GPU_DEVICE_FILES))


@contextmanager
def fork_workers() -> Iterator[None]:
    """Make a Ray node that starts within the block fork its workers, if this machine can."""
    if not can_fork_workers():
        yield
        return
    with create_temp_directory() as directory:
        with socket.create_server(path := str(Path(directory, "fork")), family=socket.AF_UNIX) as listener:
            server = ray_compat.IsolatedProcess(
                [sys.executable, "-P", fork_server.__file__, "--serve", str(listener.fileno())],
                pass_fds=[listener.fileno()],
                env=_SERVER_ENVIRONMENT | dict(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        try:
            with ray_compat.replace_worker_launcher(fork_server.__file__) as ray_launcher:
                variables = {fork_server.SOCKET_VARIABLE: path, fork_server.FALLBACK_VARIABLE: ray_launcher}
                with override_environment(variables):
                    importlib.import_module("ray.tune")  # The driver needs it next, and would only wait for the server.
                    yield
        finally:
            server.terminate()
            server.wait()
