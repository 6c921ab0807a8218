"""`kpray predict`: streaming a corpus through a model, in order."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kpray.corpora.loading import open_unlabelled_file
from kpray.corpora.memory import MemoryCorpus
from kpray.distributed.resources import ResourceConfig
from kpray.extractor.prediction_file import PredictionFile
from kpray.extractor.rows import Cutoff, read_input_rows
from kpray.extractor.serialization import validate_model_directory
from kpray.files import validate_local_paths
from kpray.methods.base import ExportedModel

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware

MAX_BATCH_CHARACTERS, MAX_BATCH_TEXTS = 250_000, 512
MAX_LOCAL_BATCHES = 4  # Up to this many batches, starting Ray would take more time than it saves.

logger = logging.getLogger(__name__)

type PredictedBatches = Generator[list[dict[str, Any]], None, None]


@dataclass(frozen=True)
class PredictionRequest:
    """The arguments that `predict` and `extract` share.

    Attributes:
        corpus: The texts. Labels are ignored.
        read_options: The corpus's format and columns, where detection does not suffice.
        output_path: The file to write, atomically, or None to return the rows.
        replace: Whether earlier, unedited predictions at `output_path` may be replaced.
        cutoff: Which phrases to return.
        resource_config: Where to compute. A small corpus is predicted in this process unless it has an address.
    """

    corpus: Path | MemoryCorpus
    read_options: Mapping[str, Any]
    output_path: Path | None
    replace: bool
    cutoff: Cutoff
    resource_config: ResourceConfig

    def detect_hardware(self) -> "Hardware":
        """Return the hardware for the work that is done in this process."""
        from kpray.engine.hardware import Hardware

        config, gpus = self.resource_config, self.resource_config.gpus_per_trial
        require_gpu = bool(gpus) and not config.get_cluster_address()  # A cluster's driver needs no GPU.
        return Hardware.detect(1 if gpus is None else gpus, config.precision, require_gpu=require_gpu)


class PredictionResult(NamedTuple):
    """The number of rows, and the rows themselves unless they were written to a file."""

    row_count: int
    rows: list[dict[str, Any]] | None


def predict_corpus(model_directory: Path, request: PredictionRequest) -> PredictionResult:
    """Predict the keyphrases of each row of a corpus with the saved model in `model_directory`."""
    validate_local_paths(model_directory)
    validate_model_directory(model_directory)
    runner = PredictionRunner(request, model_directory)
    return runner.run_locally(model_directory) if runner.is_local else runner.run_on_ray(model_directory)


class PredictionRunner:
    """A validated request. Creating it reads the whole corpus, so an invalid row is found before any prediction.

    Args:
        request: The corpus, the output and the cut-off.
        model_directory: A directory that the output must not be in.

    Attributes:
        is_local: Whether the corpus should be predicted in this process.
    """

    def __init__(self, request: PredictionRequest, model_directory: Path | None = None) -> None:
        validate_local_paths(*(path for path in (request.corpus, request.output_path) if isinstance(path, Path)))
        self._request, self._corpus = request, open_unlabelled_file(request.corpus, request.read_options)
        self._output = PredictionFile(request.output_path) if request.output_path else None
        if self._output:
            self._output.validate_path(self._corpus, model_directory, request.replace)
        batch_sizes = list(map(len, self._read_batches()))
        if self._output:
            self._output.validate_input_rows(read_input_rows(self._corpus))
            self._output.validate_content()
        self._row_count = sum(batch_sizes)
        self.is_local = len(batch_sizes) <= MAX_LOCAL_BATCHES and not request.resource_config.get_cluster_address()

    def run_locally(self, model: Path | ExportedModel) -> PredictionResult:
        from kpray.extractor.inference import Extractor

        extractor = Extractor(model, self._request.detect_hardware())
        return self._run(
            lambda batches: (extractor.predict(texts, **asdict(self._request.cutoff)) for texts in batches)
        )

    def run_on_ray(self, model_directory: Path) -> PredictionResult:
        from kpray.distributed.cluster import connect_to_cluster
        from kpray.distributed.prediction import predict_batches

        def predict(batches: Iterable[list[str]]) -> PredictedBatches:
            with connect_to_cluster(self._request.resource_config) as cluster:
                yield from predict_batches(model_directory, batches, self._request.cutoff, cluster)

        return self._run(predict)

    def _run(self, predict: Callable[[Iterable[list[str]]], PredictedBatches]) -> PredictionResult:
        # The model and the writer each read the corpus, so that no batch is buffered between them.
        texts = ([row["text"] for row in batch] for batch in self._read_batches())
        with closing(predict(texts)) as predicted_batches:  # On a signal, closing stops Ray immediately.
            rows = self._join_rows(predicted_batches)
            if not self._output:
                return PredictionResult(self._row_count, list(rows))
            self._output.write_rows(rows)
        return PredictionResult(self._row_count, None)

    def _join_rows(self, predicted_batches: PredictedBatches) -> Iterator[dict[str, Any]]:
        """Yield each input row with its prediction, and log every tenth of a corpus that has several batches."""
        finished_count, row_count = 0, self._row_count
        for predictions, batch in zip(predicted_batches, self._read_batches(), strict=True):
            yield from (row | prediction for row, prediction in zip(batch, predictions, strict=True))
            previous_count, finished_count = finished_count, finished_count + len(batch)
            if 10 * finished_count // row_count > 10 * previous_count // row_count and len(batch) < row_count:
                logger.info(f"{finished_count:,} of {row_count:,} documents")

    def _read_batches(self) -> Iterator[list[dict[str, str]]]:
        batch: list[dict[str, str]] = []
        character_count = 0
        for row in read_input_rows(self._corpus):
            batch.append(row)
            character_count += len(row["text"])
            if character_count >= MAX_BATCH_CHARACTERS or len(batch) == MAX_BATCH_TEXTS:
                yield batch
                batch, character_count = [], 0
        if batch:
            yield batch
