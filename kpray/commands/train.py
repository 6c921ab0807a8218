"""`kpray train`: training a model on labelled rows, saving it, and estimating its F1 by cross-validation."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kpray.corpora.annotation_csv import Annotations, read_annotations
from kpray.corpora.document import Document, Span
from kpray.corpora.labels import relabel_document
from kpray.corpora.loading import read_unlabelled_pool
from kpray.corpora.memory import MemoryCorpus
from kpray.engine.callbacks import ProgressReporter, TrainingProgress
from kpray.errors import InputError
from kpray.extractor.cross_validation import Fold, cross_validate, split_into_folds
from kpray.extractor.serialization import describe_labels, save_model, validate_output_directory
from kpray.extractor.student import Student
from kpray.methods import EXPORTABLE_METHODS, patternrank
from kpray.methods.base import Evaluation, ExportedModel, Method, Training, sample_unlabelled_documents
from kpray.methods.common.validation import validate_train_settings
from kpray.metrics.spans import compute_micro_scores
from kpray.settings import DEFAULT_EMBEDDER, Settings, UsesEmbedder, get_choice, parse_settings, validate_keys
from kpray.trials.data import build_training
from kpray.trials.inputs import ModelResolver

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.extractor.transformers_export import Conversion

PROGRESS_INTERVAL_SECONDS = 10

logger = logging.getLogger(__name__)


class TrainingFiles(NamedTuple):
    """The labelled rows and the optional pool of unlabelled texts, each with the options for reading it."""

    labelled: Path | MemoryCorpus
    read_options: Mapping[str, Any]
    pool: Path | MemoryCorpus | None
    pool_read_options: Mapping[str, Any]


class ModelOutput(NamedTuple):
    """Where and how to save a model.

    Attributes:
        directory: The directory to save the model in.
        replace: Whether an earlier model in `directory` may be replaced.
        student: The settings of the transformers format, or None for kpray's own format.
    """

    directory: Path
    replace: bool
    student: Student | None = None

    def validate(self, input_paths: Sequence[Path] = ()) -> None:
        """Raise `InputError` if the model cannot be saved, or if saving would delete an input."""
        student_directory = self.student.model.local_directory if self.student and self.student.model else None
        validate_output_directory(self.directory, self.replace, [*input_paths, *filter(None, [student_directory])])


def train_extractor(
    files: TrainingFiles, output: ModelOutput, method_name: str, settings: Mapping[str, Any], fold_count: int
) -> dict[str, Any]:
    """Train a model on all labelled rows and save it, then cross-validate the method.

    Args:
        files: The inputs. Without a pool, all texts of the labelled file are the pool.
        output: Where and how to save the model.
        method_name: A key of `EXPORTABLE_METHODS`.
        settings: The method's training and decoding settings.
        fold_count: The number of cross-validation folds, or 0 to skip cross-validation.

    Returns:
        The row counts, the result of `cross_validate`, and PatternRank's `zero_label_f1` on the same rows. For the
        transformers format, also the scores of `Conversion.build_classifier`.
    """
    method = get_choice("method", method_name, EXPORTABLE_METHODS)
    options, decoding = parse_method_settings(method_name, settings)
    if fold_count == 1 or fold_count < 0:
        raise InputError(f"folds (--folds) must be at least 2, or 0 to skip cross-validation, got {fold_count}")
    model_paths = [Path(getattr(options, key)).expanduser() for key in vars(options).keys() & {"model", "embedder"}]
    inputs = (files.labelled, files.pool, *model_paths)
    output.validate([path for path in inputs if isinstance(path, Path) and path.exists()])

    annotations = read_annotations(files.labelled, files.read_options)
    documents, pool = annotations.documents, annotations.documents + annotations.unlabelled
    if files.pool:
        pool, _ = read_unlabelled_pool(files.pool, files.pool_read_options)
    unlabelled = sample_unlabelled_documents(pool, method.spec.reads_pool)
    counts = _report_annotations(annotations) | {"pool_texts": len(unlabelled)}
    used_keys = type(options).model_fields.keys() - options.get_unused_keys({"k": len(documents)})
    data = {"picks": documents, "unlabelled": unlabelled, "callbacks": [create_progress_logger()]}
    training = build_training(options, used_keys, resolver := ModelResolver(), **data)
    validate_train_settings(settings, options, len(documents), training.model if "model" in used_keys else None)

    from kpray.engine.hardware import Hardware

    hardware, folds = Hardware.detect(gpu_fraction=1), split_into_folds(documents, fold_count)
    logger.info(f"Training, with {len(unlabelled):,} unlabelled texts")
    fitted = method.fit(training, hardware)
    metadata = {"method": method_name, "settings": options.model_dump() | decoding.model_dump(), "fit": fitted.report}
    model, scores = method.spec.export(fitted, decoding), dict[str, Any]()
    if output.student:
        conversion, scores = prepare_conversion(method, model, training, decoding, folds, output.student, hardware)
        classifier, scores = conversion.build_classifier(scores)
        save_model(classifier, output.directory, {"method": method_name} | counts | scores, output.replace)
        del conversion, classifier
    else:
        save_model(model, output.directory, metadata | counts | describe_labels(documents), output.replace)
    logger.info("Saved the model")
    del fitted, model  # This frees their memory for the folds.
    if not folds:
        return counts | scores

    def fit_and_predict(train: Sequence[Document], held_out: Sequence[Document]) -> Sequence[Sequence[Span]]:
        fold_model = method.fit(dataclasses.replace(training, picks=train), hardware)
        return method.predict(fold_model, Evaluation(decoding, held_out)).spans

    scores |= cross_validate(folds, fit_and_predict)
    return counts | scores | {"zero_label_f1": _compute_zero_label_f1(documents, training, resolver, hardware)}


def parse_method_settings(method_name: str, settings: Mapping[str, Any]) -> tuple[Settings, Settings]:
    """Return the `Options` and the `Decoding` of an exportable method, or raise `InputError`."""
    spec = EXPORTABLE_METHODS[method_name].spec
    validate_keys(method_name, settings, spec.options_class, spec.decoding_class)
    return parse_settings(spec.options_class, settings), parse_settings(spec.decoding_class, settings)


def create_progress_logger() -> ProgressReporter:
    """Return a callback that logs the current training step every `PROGRESS_INTERVAL_SECONDS`."""

    def log_progress(progress: TrainingProgress) -> None:
        logger.info(f"  step {progress.step:,} of {progress.step_count:,}, loss {progress.loss:.3g}")

    return ProgressReporter(log_progress, PROGRESS_INTERVAL_SECONDS)


def prepare_conversion(
    method: Method,
    model: ExportedModel,
    training: Training,
    decoding: Settings,
    folds: Sequence[Fold],
    student: Student,
    hardware: "Hardware",
) -> tuple["Conversion", dict[str, Any]]:
    """Return the conversion of `model`, and the scores of a conversion without the first fold's held-out rows."""
    from kpray.extractor.transformers_export import Conversion

    if not folds:
        return Conversion(model, training, student, hardware), {}
    train, held_out = folds[0]
    logger.info(f"Measuring the cost of the transformers format, with {len(held_out):,} labelled rows held out")
    fold_training = dataclasses.replace(training, picks=train)
    teacher: ExportedModel = method.spec.export(method.fit(fold_training, hardware), decoding)
    previous = Conversion(teacher, dataclasses.replace(fold_training, dev=held_out), student, hardware)
    return Conversion(model, training, student, hardware, previous), previous.compare_scores(held_out)


def _report_annotations(annotations: Annotations) -> dict[str, Any]:
    """Log and return the counts of rows and absent phrases. The keys are stored in the model's index file."""
    counts = {
        "labelled": len(annotations.documents),
        "unlabelled": len(annotations.unlabelled),
        "without_keyphrases": sum(not document.spans for document in annotations.documents),
        "absent_phrases": len(annotations.absent_phrase_messages),
    }
    message = "{labelled:,} rows are labelled, {without_keyphrases:,} with no keyphrase in their text"
    logger.info(message.format(**counts))
    if annotations.unlabelled:
        logger.warning(f"{counts['unlabelled']:,} rows are not labelled yet; for a text without keyphrases, write -")
    for message in annotations.absent_phrase_messages:
        logger.warning(f"{message} is not in the text, so it is ignored")
    return counts


def _compute_zero_label_f1(
    documents: Sequence[Document], training: Training, resolver: ModelResolver, hardware: "Hardware"
) -> float:
    """Return PatternRank's F1 on `documents`.

    If the method has no embedder, its encoder serves as one when it is local, so that nothing is downloaded.
    """
    assert training.model
    if isinstance(training.options, UsesEmbedder):
        embedder = resolver.get_embedder(training.options)
    else:
        model = training.model if training.model.local_directory else resolver.get_model(DEFAULT_EMBEDDER)
        embedder = model.with_prefix(None)
    fitted = patternrank.fit(Training(patternrank.spec.options_class(), embedder), hardware)
    predicted_spans = patternrank.predict(fitted, Evaluation(patternrank.spec.decoding_class(), documents)).spans
    gold_spans = (relabel_document(document, "span", None).spans for document in documents)
    return compute_micro_scores(gold_spans, predicted_spans).f1
