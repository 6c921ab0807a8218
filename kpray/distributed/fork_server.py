"""A Linux process that imports torch, transformers and Ray once, and forks every worker of a local Ray node.

This file runs as a script and imports no part of kpray. With `--serve DESCRIPTOR` it is the server. With any other
arguments it is the launcher, which the raylet starts in place of Ray's own and which asks the server for a fork.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress

SOCKET_VARIABLE, FALLBACK_VARIABLE = "KPRAY_FORK_SERVER", "KPRAY_RAY_LAUNCHER"
LIBRARY_MODULES = (
    "torch",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
)
RAY_MODULES = ("ray.tune", "ray.data")
_CONTEXT_OPTION = "--serialized-runtime-env-context="
_PR_SET_PDEATHSIG = 1


def serve_forks(socket_descriptor: int) -> list[str]:
    """Fork for each request to the listening socket. Only the forks return, each with its worker's arguments."""
    _exit_with_parent()
    gc.disable()
    _import_modules(LIBRARY_MODULES)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    os.environ.pop("OMP_NUM_THREADS", None)
    server = socket.socket(fileno=socket_descriptor)
    while True:
        connection, _ = server.accept()
        _, descriptors, *_ = socket.recv_fds(connection, 1, 2)
        with connection.makefile("rb") as stream:
            request = stream.readline()
        if request.endswith(b"\n"):  # Otherwise, the launcher was killed.
            arguments, raylet_variables, runtime_variables = json.loads(request)
            os.environ.update(raylet_variables)  # Ray reads some of them on import.
            _import_modules(RAY_MODULES)
            if os.fork() == 0:
                server.close()
                os.environ.update(runtime_variables)
                _prepare_worker(connection, descriptors)
                return arguments
        for descriptor in (connection.detach(), *descriptors):
            os.close(descriptor)


def launch_worker(arguments: list[str]) -> None:
    """Wait while a fork runs the worker.

    Ray's own launcher runs it if the server has died, or if its runtime environment does more than set variables, which
    is all that Tune's does.
    """
    contexts = [value.removeprefix(_CONTEXT_OPTION) for value in arguments if value.startswith(_CONTEXT_OPTION)]
    context = json.loads(contexts[0]) if contexts else {}
    runtime_variables = context.pop("env_vars", {})
    is_plain = context.pop("py_executable", sys.executable) == sys.executable and not any(context.values())
    if "--language=PYTHON" in arguments and arguments[0].endswith(".py") and is_plain:
        with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
            connection.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(connection, [b"\0"], [sys.stdout.fileno(), sys.stderr.fileno()])
            worker_arguments = [value for value in arguments if not value.startswith(("--language=", _CONTEXT_OPTION))]
            connection.sendall(json.dumps([worker_arguments, dict(os.environ), runtime_variables]).encode() + b"\n")
            if connection.recv(1):
                connection.recv(1)  # This returns when the worker has exited.
                return
    os.execv(sys.executable, [sys.executable, os.environ[FALLBACK_VARIABLE], *arguments])


def _import_modules(names: tuple[str, ...]) -> None:
    for name in names:
        importlib.import_module(name)
    gc.freeze()  # A collection in a fork would otherwise copy the pages of these objects.


def _prepare_worker(connection: socket.socket, descriptors: list[int]) -> None:
    """Give this fork the state of a new process that the raylet started."""
    _exit_with_parent()
    os.setpgid(0, 0)  # The raylet kills a dead worker's process group.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream, descriptor in zip((sys.stdout, sys.stderr), descriptors, strict=True):
        os.dup2(descriptor, stream.fileno())
        os.close(descriptor)
    importlib.import_module("numpy.random").seed()
    sys.modules["torch"].default_generator.seed()
    gc.enable()
    connection.sendall(b"\0")
    connection.detach()  # The descriptor stays open until this process exits.


def _exit_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        sys.argv = serve_forks(int(sys.argv[2]))
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        launch_worker(sys.argv[1:])
