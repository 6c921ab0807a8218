"""The commands that build and apply an extractor: `pick`, `train`, `export`, `predict` and `extract`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from kpray.cli.common import (
    Address,
    InferenceGpus,
    OutputUri,
    Precision,
    ReadOptions,
    SweepName,
    make_path_argument,
    parse_key_values,
    parse_path,
    print_fields,
)

app = typer.Typer()


def _make_output_option(description: str) -> Any:
    return Option("-o", "--output", parser=parse_path, help=description, show_default=False)


CorpusPath = Annotated[
    Path, make_path_argument("A CSV, .xlsx, JSON Lines or Parquet file, or a directory of text files.")
]
ModelOutput = Annotated[Path, _make_output_option("The directory to save the model in.")]
Replace = Annotated[bool, Option("--replace", help="Replace an existing output that kpray wrote.")]
Settings = Annotated[list[str] | None, Option("--with", metavar="KEY=VALUE", help="A setting, as in a sweep file.")]
PredictionOutput = Annotated[Path, _make_output_option("The file to write: .jsonl, .csv, .parquet or .xlsx.")]
Top = Annotated[int | None, Option(help="Write each document's N best phrases, instead of the model's own choice.")]
Threshold = Annotated[
    float | None,
    Option(help="Write the phrases with at least this score, in [0, 1], instead of the model's own choice."),
]
ModelFormat = Annotated[
    str, Option("--format", help="kpray, or transformers for a token classifier that loads without kpray.")
]
StudentName = Annotated[str | None, Option(help="With --format transformers, the encoder to distil the model into.")]
StudentTokens = Annotated[int | None, Option(help="With --format transformers, the number of tokens to train it on.")]

_CONVERSION_KEYS = ("kpray_f1", "transformers_f1", "held_out_documents", "agreement_f1")
_LABEL_ADVICE = {
    "paying": "More labels are still paying",
    "levelled off": "More labels have stopped paying",
    "unclear": "It is unclear whether more labels would pay",
}


@app.command()
def pick(
    corpus: CorpusPath,
    k: Annotated[int, Option("-k", help="The number of rows in the sheet, existing ones included.")],
    sheet: Annotated[
        Path,
        _make_output_option("The sheet to write or extend: .xlsx, .csv, .json (Label Studio) or .jsonl (doccano)."),
    ],
    model: Annotated[
        Path | None,
        Option(parser=parse_path, help="A model that suggests phrases. Its labelled documents are skipped."),
    ] = None,
    types: Annotated[list[str] | None, Option("--type", help="A type of keyphrase, which gets its own column.")] = None,
    exclude: Annotated[list[Path] | None, Option(parser=parse_path, help="A file whose documents are skipped.")] = None,
    sampler: Annotated[
        str | None, Option(help="A sampler from `kpray list`, or a plug-in's file. The default is coverage.")
    ] = None,
    settings: Settings = None,
    read_options: ReadOptions = None,
) -> None:
    """Select documents to label, and write them to an annotation sheet."""
    from kpray.commands.pick import PickRequest, describe_result, pick_tasks

    options = _parse_settings(settings), parse_key_values(read_options)
    result = pick_tasks(PickRequest(corpus, k, sheet, sampler, *options, model, exclude or (), types or ()))
    print(describe_result(result, sheet))


@app.command()
def train(
    labelled: Annotated[Path, make_path_argument("A filled annotation sheet, or any labelled corpus file.")],
    model: ModelOutput,
    pool: Annotated[
        Path | None, Option(parser=parse_path, help="Unlabelled text of the same domain, such as the corpus of `pick`.")
    ] = None,
    method: Annotated[str | None, Option(help="A method that can be saved, instead of the default one.")] = None,
    settings: Settings = None,
    folds: Annotated[int, Option(help="The number of cross-validation folds. 0 skips cross-validation.")] = 3,
    model_format: ModelFormat = "kpray",
    student: StudentName = None,
    student_tokens: StudentTokens = None,
    replace: Replace = False,
    read_options: ReadOptions = None,
    pool_read_options: Annotated[
        list[str] | None, Option("--pool-set", metavar="KEY=VALUE", help="A read option for --pool.")
    ] = None,
) -> None:
    """Train an extractor, and estimate its F1 and the value of more labels by cross-validation."""
    from kpray.commands import train
    from kpray.extractor.student import parse_student
    from kpray.methods import DEFAULT_METHOD

    files = train.TrainingFiles(labelled, parse_key_values(read_options), pool, parse_key_values(pool_read_options))
    output = train.ModelOutput(model, replace, parse_student(model_format, student, student_tokens))
    scores = train.train_extractor(files, output, method or DEFAULT_METHOD, _parse_settings(settings), folds)
    if "f1" in scores:
        print("Cross-validated span F1 {f1:.1f} (precision {precision:.1f}, recall {recall:.1f})".format(**scores))
        print("With no labels, PatternRank scores {zero_label_f1:.1f} on the same rows".format(**scores))
    if "learning_curve" in scores:
        points = (f"{f1:.1f} from {row_count:,}" for row_count, f1 in scores["learning_curve"].items())
        print(f"Learning curve: F1 {', '.join(points)} labelled rows")
        gain = "{doubling_gain:+.1f} F1 (90% interval {doubling_gain_low:+.1f} to {doubling_gain_high:+.1f})"
        print(f"{_LABEL_ADVICE[scores['more_labels']]}: the last doubling gave {gain.format(**scores)}")
    _print_conversion_scores(scores)
    print(f"Saved the model in '{model}'")


@app.command()
def export(
    sweep: SweepName,
    model: ModelOutput,
    output_uri: OutputUri = "results",
    where: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Select only among the trials with this setting.")
    ] = None,
    model_format: ModelFormat = "kpray",
    student: StudentName = None,
    student_tokens: StudentTokens = None,
    replace: Replace = False,
) -> None:
    """Retrain the trial of a sweep with the best dev score, and save it as a model."""
    from kpray.commands import export, train
    from kpray.extractor.student import parse_student

    output = train.ModelOutput(model, replace, parse_student(model_format, student, student_tokens))
    fields = export.export_best_trial(sweep, output_uri, output, _parse_settings(where))
    # A setting such as learning_rate keeps all its digits; only the score is rounded.
    axes = {
        key: value if key == "dev_f1" else str(value) for key, value in fields.items() if key not in _CONVERSION_KEYS
    }
    print_fields(axes, as_json=False)
    _print_conversion_scores(fields)
    print(f"Saved the model in '{model}'")


@app.command()
def predict(
    model: Annotated[Path, make_path_argument("A model directory from `kpray train` or `kpray export`.")],
    corpus: CorpusPath,
    output_path: PredictionOutput,
    top: Top = None,
    threshold: Threshold = None,
    read_options: ReadOptions = None,
    address: Address = None,
    gpus_per_trial: InferenceGpus = None,
    precision: Precision = None,
    replace: Replace = False,
) -> None:
    """Write each document's keyphrases, with their scores and character offsets."""
    from kpray.commands.predict import PredictionRequest, predict_corpus
    from kpray.distributed.resources import ResourceConfig
    from kpray.extractor.rows import Cutoff

    cutoff, resources = Cutoff(top, threshold), ResourceConfig(address, None, gpus_per_trial, precision)
    request = PredictionRequest(corpus, parse_key_values(read_options), output_path, replace, cutoff, resources)
    print(f"Wrote {predict_corpus(model, request).row_count:,} documents to {output_path}")


@app.command()
def extract(
    corpus: CorpusPath,
    output_path: PredictionOutput,
    top: Top = None,
    threshold: Threshold = None,
    settings: Settings = None,
    read_options: ReadOptions = None,
    address: Address = None,
    gpus_per_trial: InferenceGpus = None,
    precision: Precision = None,
    replace: Replace = False,
) -> None:
    """Write each document's keyphrases, without labels or a trained model."""
    from kpray.commands.extract import extract_keyphrases
    from kpray.commands.predict import PredictionRequest
    from kpray.distributed.resources import ResourceConfig
    from kpray.extractor.rows import Cutoff

    cutoff, resources = Cutoff(top, threshold), ResourceConfig(address, None, gpus_per_trial, precision)
    request = PredictionRequest(corpus, parse_key_values(read_options), output_path, replace, cutoff, resources)
    print(f"Wrote {extract_keyphrases(request, _parse_settings(settings)).row_count:,} documents to {output_path}")


def _print_conversion_scores(scores: dict[str, Any]) -> None:
    if "transformers_f1" in scores:
        message = "In transformers, F1 is {transformers_f1:.1f} instead of {kpray_f1:.1f}, a change of {change:+.1f}"
        change = scores["transformers_f1"] - scores["kpray_f1"]
        print(f"{message.format(**scores, change=change)}, on {scores['held_out_documents']:,} held-out labelled rows")
    if "agreement_f1" in scores:
        print("Against kpray's own spans in held-out pool texts, its F1 is {agreement_f1:.1f}".format(**scores))


def _parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Parse KEY=VALUE strings, with each value as JSON where it is valid JSON, such as 5, true and null."""
    settings = parse_key_values(pairs)
    for key, value in settings.items():
        with suppress(ValueError, TypeError):
            settings[key] = json.loads(value)
    return settings
