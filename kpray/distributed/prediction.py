"""Predicting with a saved model on a pool of Ray Data actors, each of which loads the model once."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow
import ray.data

from kpray.distributed.cluster import Cluster
from kpray.distributed.datasets import WorkerDiedError, execute_dataset
from kpray.distributed.failures import MAX_TASK_RETRIES
from kpray.distributed.object_store import ModelRef
from kpray.distributed.ray_compat import allow_retry_options
from kpray.extractor.rows import Cutoff
from kpray.models import ModelFiles, compute_directory_digest
from kpray.process import optimize_imports

if TYPE_CHECKING:
    from kpray.extractor.inference import Extractor


class PredictionWorker:
    """Maps a row that holds a JSON list of texts to a row that holds the JSON list of their predictions."""

    def __init__(self, model: ModelRef, cutoff: Cutoff, gpus: float, precision: str | None) -> None:
        self._model, self._cutoff, self._gpus, self._precision = model, cutoff, gpus, precision

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        return {"json": json.dumps(self._extractor.predict(json.loads(row["json"]), **asdict(self._cutoff)))}

    @cached_property
    def _extractor(self) -> "Extractor":
        """The model. It is loaded on first use, since Ray would report an error in `__init__` as the actor's death."""
        with optimize_imports():
            from kpray.engine.hardware import Hardware
            from kpray.extractor.inference import Extractor

            hardware = Hardware.detect(self._gpus, self._precision, threads=1, require_gpu=True)
            return Extractor(self._model.materialize().folder(), hardware)


def predict_batches(
    directory: Path, batches: Iterable[list[str]], cutoff: Cutoff, cluster: Cluster
) -> Iterator[list[dict[str, Any]]]:
    """Yield the predictions of the saved model in `directory` for each batch of texts, in order.

    All batches are put in the object store, which spills to disk, so workers need no access to the corpus. If a worker
    dies, a new actor pool continues from the first unfinished batch.
    """
    blocks: list[Any] = [ray.put(pyarrow.table({"json": [json.dumps(texts)]})) for texts in batches]
    weight_bytes = sum(file.stat().st_size for file in directory.rglob("*.safetensors"))
    resources = cluster.compute_inference_resources(parameter_count=weight_bytes // 4)
    model = cluster.put_model(ModelFiles(str(directory), compute_directory_digest(directory), 0, directory.absolute()))
    finished_count = retry_count = 0
    while remaining_blocks := blocks[finished_count:]:
        with allow_retry_options():
            dataset = ray.data.from_arrow_refs(remaining_blocks).map(
                PredictionWorker,
                fn_constructor_args=(model, cutoff, resources.gpus, cluster.resource_config.precision),
                compute=ray.data.ActorPoolStrategy(size=min(resources.concurrency, len(remaining_blocks))),
                max_restarts=0,  # With restarts, every actor pool writes a spurious error to stderr.
                **cluster.get_ray_options(resources),
            )
        try:
            with closing(execute_dataset(dataset, f"{directory}: prediction")) as predicted_blocks:
                for row in (row for block in predicted_blocks for row in block["json"]):
                    finished_count, retry_count = finished_count + 1, 0
                    yield json.loads(row)
            return
        except WorkerDiedError:
            if (retry_count := retry_count + 1) > MAX_TASK_RETRIES:
                raise
