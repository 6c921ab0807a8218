"""The API functions for extractors, corpus files and prediction files."""

import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd

from kpray.arguments import Flag, Integer, KeyValues, Number, PathArgument, SweepArgument, Text, validate_arguments
from kpray.corpora.inspection import inspect_file
from kpray.corpora.memory import CorpusInput, MemoryCorpus
from kpray.corpora.spec import Format
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError
from kpray.extractor.prediction_formats import remove_surrogates
from kpray.extractor.rows import Cutoff
from kpray.extractor.student import parse_student
from kpray.methods import DEFAULT_METHOD
from kpray.metrics.files import score_files
from kpray.process import preserve_process_state

if TYPE_CHECKING:
    from kpray.commands.predict import PredictionResult
    from kpray.extractor.inference import Extractor


@validate_arguments
@preserve_process_state()
def pick(
    corpus: CorpusInput,
    k: Integer,
    out: PathArgument | None = None,
    *,
    model: PathArgument | None = None,
    types: Sequence[Text] = (),
    exclude: CorpusInput | None = None,
    sampler: PathArgument | None = None,
    settings: KeyValues = None,
    **layout: Any,
) -> pd.DataFrame:
    """Select documents to label, and optionally write them to an annotation sheet.

    Args:
        corpus: A corpus file or directory, a list, a DataFrame or a Dataset.
        k: The number of rows in the sheet, existing ones included.
        out: The sheet to write or extend: `.xlsx`, `.csv`, `.json` for Label Studio, or `.jsonl` for doccano.
        model: A model directory. It suggests phrases, and the documents that it was trained on are skipped.
        types: The types of keyphrase, each of which gets its own column.
        exclude: A further corpus whose documents are skipped.
        sampler: The name of a built-in sampler, or the path of a plug-in. The default is `coverage`.
        settings: The sampler's settings, as in a sweep file.
        **layout: Read options for `corpus`, as in a corpus entry.

    Returns:
        The new rows, as a sheet that `train` reads once it is filled. `attrs["notes"]` lists what was skipped.
    """
    from kpray.commands.pick import PickRequest, pick_tasks
    from kpray.corpora.annotation_sheets import build_table

    sheet, directory = (None if path is None else Path(path) for path in (out, model))
    name, excluded = None if sampler is None else str(sampler), [exclude] if exclude else []
    result = pick_tasks(PickRequest(corpus, k, sheet, name, settings or {}, layout, directory, excluded, types))
    header, rows = build_table(result.tasks, result.types)
    frame = pd.DataFrame(rows, columns=header)
    frame.attrs = {"notes": result.messages}
    return frame


@validate_arguments
@preserve_process_state()
def train(
    labelled: CorpusInput,
    out: PathArgument,
    *,
    pool: CorpusInput | None = None,
    method: Text = DEFAULT_METHOD,
    settings: KeyValues = None,
    folds: Integer = 3,
    format: Text = "kpray",
    student: Text | None = None,
    student_tokens: Integer | None = None,
    replace: Flag = False,
    pool_layout: KeyValues = None,
    **layout: Any,
) -> pd.DataFrame:
    """Train and save an extractor, and estimate its F1 and the value of more labels by cross-validation.

    Args:
        labelled: A filled annotation sheet, any labelled corpus file, a list of dicts, a DataFrame or a Dataset.
        out: The directory to save the model in.
        pool: Unlabelled text of the same domain. The default is the text of `labelled`.
        method: A method that can be saved.
        settings: The method's settings, as in a sweep file.
        folds: The number of cross-validation folds. 0 skips cross-validation.
        format: `kpray`, or `transformers` for a token classifier that loads without kpray. A corpus format, such as
            `conll`, is a read option for `labelled`.
        student: For the transformers format, the encoder to distil the model into.
        student_tokens: For the transformers format, the number of tokens to train it on.
        replace: Whether to replace an existing model in `out`.
        pool_layout: Read options for `pool`.
        **layout: Read options for `labelled`, as in a corpus entry.

    Returns:
        One row with the counts, the cross-validated scores, PatternRank's `zero_label_f1`, the `learning_curve` and
        the verdict `more_labels`. The transformers format adds `kpray_f1`, `transformers_f1` and `agreement_f1`.
    """
    from kpray.commands.train import ModelOutput, TrainingFiles, train_extractor

    if format in get_args(Format):
        layout, format = layout | {"format": format}, "kpray"
    files = TrainingFiles(labelled, layout, pool, pool_layout or {})
    output = ModelOutput(Path(out), replace, parse_student(format, student, student_tokens))
    return pd.DataFrame([train_extractor(files, output, method, settings or {}, folds)])


@validate_arguments
@preserve_process_state()
def export(
    sweep: SweepArgument,
    model: PathArgument,
    out: PathArgument = "results",
    *,
    where: KeyValues = None,
    format: Text = "kpray",
    student: Text | None = None,
    student_tokens: Integer | None = None,
    replace: Flag = False,
) -> pd.DataFrame:
    """Retrain the trial of a sweep with the best dev score, and save it as a model.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict with the keys of a sweep file.
        model: The directory to save the model in.
        out: The sweep's output directory, or `s3://BUCKET/PREFIX`.
        where: Select only among the trials with these settings.
        format: `kpray`, or `transformers` for a token classifier that loads without kpray.
        student: For the transformers format, the encoder to distil the model into.
        student_tokens: For the transformers format, the number of tokens to train it on.
        replace: Whether to replace an existing model in `model`.

    Returns:
        One row with the trial's axes and `dev_f1`, and for the transformers format the scores that `train` adds.
    """
    from kpray.commands.export import export_best_trial
    from kpray.commands.train import ModelOutput

    output = ModelOutput(Path(model), replace, parse_student(format, student, student_tokens))
    return pd.DataFrame([export_best_trial(sweep, out, output, where or {})])


@validate_arguments
@preserve_process_state()
def predict(
    model: PathArgument,
    corpus: CorpusInput,
    out: PathArgument | None = None,
    *,
    top: Integer | None = None,
    threshold: Number | None = None,
    address: Text | None = None,
    gpus_per_trial: Number | None = None,
    precision: Text | None = None,
    replace: Flag = False,
    **layout: Any,
) -> pd.DataFrame:
    """Predict each document's keyphrases, with their scores and character offsets.

    Args:
        model: A model directory from `train` or `export`.
        corpus: A corpus file, a directory of text files, a list, a DataFrame or a Hugging Face Dataset.
        out: The file to write: `.jsonl`, `.csv`, `.parquet` or `.xlsx`. Without it, the rows are returned.
        top: Return this many phrases for each text, if it has so many candidates, instead of the model's choice.
        threshold: Return the phrases with at least this score, in [0, 1], instead of the model's choice. With `top`,
            both limits apply.
        address: The address of a running Ray cluster, as for `run`.
        gpus_per_trial: The fraction of a GPU for each worker. The default is 1 if there is a GPU.
        precision: The precision of the model, as for `run`.
        replace: Whether to replace earlier predictions in `out`.
        **layout: Read options for `corpus`, as in a corpus entry.

    Returns:
        A row per document, with `id`, `text`, `keyphrases`, `scores` and `spans`, and with the index of `corpus` if
        that is a DataFrame or Series. With `out`, one row with the number of `documents` instead.
    """
    from kpray.commands.predict import PredictionRequest, predict_corpus

    cutoff, resources = Cutoff(top, threshold), ResourceConfig(address, None, gpus_per_trial, precision)
    request = PredictionRequest(corpus, layout, None if out is None else Path(out), replace, cutoff, resources)
    return _build_prediction_frame(predict_corpus(Path(model), request), corpus)


@validate_arguments
@preserve_process_state()
def extract(
    corpus: CorpusInput,
    out: PathArgument | None = None,
    *,
    top: Integer | None = None,
    threshold: Number | None = None,
    settings: KeyValues = None,
    address: Text | None = None,
    gpus_per_trial: Number | None = None,
    precision: Text | None = None,
    replace: Flag = False,
    **layout: Any,
) -> pd.DataFrame:
    """Extract each document's keyphrases without labels or a trained model, as in `extract(["A text."], top=5)`.

    Args:
        corpus: A corpus file, a directory of text files, a list, a DataFrame or a Hugging Face Dataset. Phrase
            statistics come from all its texts, so pass them together.
        out: The file to write: `.jsonl`, `.csv`, `.parquet` or `.xlsx`. Without it, the rows are returned.
        top: Return this many phrases for each text, if it has so many candidates, instead of the model's choice.
        threshold: Return the phrases with at least this score, in [0, 1], instead of the model's choice. With `top`,
            both limits apply.
        settings: The default method's settings, as in a sweep file.
        address: The address of a running Ray cluster, as for `run`.
        gpus_per_trial: The fraction of a GPU for each worker. The default is 1 if there is a GPU.
        precision: The precision of the model, as for `run`.
        replace: Whether to replace earlier predictions in `out`.
        **layout: Read options for `corpus`, as in a corpus entry.

    Returns:
        The same as `predict`.
    """
    from kpray.commands.extract import extract_keyphrases
    from kpray.commands.predict import PredictionRequest

    if isinstance(corpus, Path) and not os.path.lexists(corpus):
        raise InputError(f"{reprlib.repr(str(corpus))}: no such file; to extract from one text, pass a list: [text]")
    cutoff, resources = Cutoff(top, threshold), ResourceConfig(address, None, gpus_per_trial, precision)
    request = PredictionRequest(corpus, layout, None if out is None else Path(out), replace, cutoff, resources)
    return _build_prediction_frame(extract_keyphrases(request, settings or {}), corpus)


def _build_prediction_frame(result: "PredictionResult", corpus: Path | MemoryCorpus) -> pd.DataFrame:
    if result.rows is None:
        return pd.DataFrame([{"documents": result.row_count}])
    index = corpus.index if isinstance(corpus, MemoryCorpus) else None
    return pd.DataFrame(list(map(remove_surrogates, result.rows)), index)


@validate_arguments
@preserve_process_state()
def load(model: PathArgument) -> "Extractor":
    """Load a saved model.

    Args:
        model: A model directory from `train` or `export`.

    Returns:
        An extractor. Call it with one text, or call its `predict` with a list of texts.
    """
    from kpray.extractor.inference import Extractor

    return Extractor(model)


@validate_arguments
@preserve_process_state()
def inspect(file: CorpusInput, **layout: Any) -> pd.DataFrame:
    """Describe a corpus file.

    Args:
        file: A corpus file or directory, an episode file, a list, a DataFrame or a Dataset.
        **layout: Read options, as in a corpus entry.

    Returns:
        One row with the file's counts, and the format and columns that it is read with.
    """
    return pd.DataFrame([inspect_file(file, **layout)])


@validate_arguments
@preserve_process_state()
def score(gold: CorpusInput, predicted: CorpusInput, **layout: Any) -> pd.DataFrame:
    """Score predictions against gold labels.

    Args:
        gold: The corpus with the gold labels: a file, a list of dicts, a DataFrame or a Dataset.
        predicted: The predictions, such as the file or the DataFrame from `predict`.
        **layout: Read options, as in a corpus entry.

    Returns:
        One row of scores, from 0 to 100.
    """
    return pd.DataFrame([score_files(gold, predicted, **layout)])
