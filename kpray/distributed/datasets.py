"""Executing a Ray Data pipeline without log output, and without changing the calling program's `DataContext`."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import ray.data

from kpray.distributed.failures import describe_task_failure
from kpray.errors import InputError
from kpray.process import disable_loggers


class WorkerDiedError(InputError):
    """A dataset failed because a worker died, and not because its function raised an exception."""


def execute_dataset(dataset: ray.data.Dataset, description: str) -> Generator[dict[str, Any], None, None]:
    """Yield the blocks of `dataset` in order, each as a dict of columns.

    Raises:
        InputError: The dataset failed. The message starts with `description`.
    """
    context = dataset.context  # Each dataset has its own copy.
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    blocks: Any = iter(dataset.iter_batches(batch_size=None))
    try:
        with disable_loggers("ray.data"), closing(blocks):
            yield from blocks
    except ray.exceptions.RayError as error:
        error_class = InputError if isinstance(error, ray.exceptions.RayTaskError) else WorkerDiedError
        raise error_class(f"{description} failed: {describe_task_failure(error)}") from error
