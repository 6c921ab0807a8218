"""`kpray pick`: selecting the documents to label, and appending them to an annotation sheet."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kpray.corpora.annotation_sheets import (
    LABEL_STUDIO_SUFFIX,
    MAX_CELL_LENGTH,
    TABLE_SUFFIXES,
    Task,
    append_tasks,
    read_sheet_texts,
    truncate_to_cell,
)
from kpray.corpora.document import Document
from kpray.corpora.formats.streams import normalize_column_name
from kpray.corpora.loading import open_unlabelled_file, read_unlabelled_pool
from kpray.corpora.memory import MemoryCorpus
from kpray.corpora.offsets import CharacterSpan
from kpray.corpora.splitting import compute_fingerprint
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError
from kpray.extractor.serialization import INDEX_FILE_NAME, load_model, validate_model_directory
from kpray.files import compute_digest, validate_local_paths
from kpray.plugins.adapters import PluginSampler
from kpray.plugins.loading import load_plugin
from kpray.plugins.source import PluginSource
from kpray.sampling import SAMPLERS, active
from kpray.sampling.base import Clustered, PhraseScores, Pool, Sampler
from kpray.sampling.kmeans import ClusteringSpec
from kpray.settings import Settings, get_choice, parse_settings, validate_keys
from kpray.trials.inputs import ModelResolver

DEFAULT_SAMPLER = "coverage"


@dataclass(frozen=True)
class PickRequest:
    """The arguments of `pick`.

    Attributes:
        corpus: The texts to select from. Labels are ignored.
        k: The number of rows, including those that `sheet` already has.
        sheet: The file to create or extend, or None to write nothing.
        sampler: A built-in sampler that does not generate documents, or the path of a plug-in.
        settings: The sampler's settings.
        read_options: The corpus's format and columns, where detection does not suffice.
        model: A saved model, which suggests phrases. The documents that it was trained on are skipped.
        excluded: Further corpora whose documents are skipped.
        types: The types that get a column each. The default for a new sheet is those of `model`.
    """

    corpus: Path | MemoryCorpus
    k: int
    sheet: Path | None = None
    sampler: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    read_options: Mapping[str, Any] = field(default_factory=dict)
    model: Path | None = None
    excluded: Sequence[Path | MemoryCorpus] = ()
    types: Sequence[str] = ()


class PickResult(NamedTuple):
    """The selected documents, the types that were given a column, and messages for the user."""

    tasks: list[Task]
    types: Sequence[str]
    messages: list[str]


def pick_tasks(request: PickRequest) -> PickResult:
    """Select documents until the sheet has `request.k` rows. A text on the sheet is never selected again."""
    corpus, sheet, model = request.corpus, request.sheet, request.model
    sampler, options = _load_sampler(request)
    _validate_request(request)
    existing_texts = read_sheet_texts(sheet) if sheet else []
    model_types, labelled_fingerprints = _read_training_summary(model) if model else ([], set())
    types = request.types or ([] if existing_texts or model_types == ["KEY"] else model_types)
    if (requested_count := request.k - len(existing_texts)) <= 0:
        return PickResult([], types, [f"{sheet} already has {len(existing_texts):,} rows, which count towards k."])

    documents, skipped_count = read_unlabelled_pool(corpus, request.read_options)
    seen = labelled_fingerprints | set(map(_compute_cell_fingerprint, existing_texts))
    for source in request.excluded:
        seen.update(
            _compute_cell_fingerprint(record.text) for record in open_unlabelled_file(source, {}).read_records()
        )
    seen_indices = _find_seen_indices(documents, seen)
    if requested_count > (unseen_count := len(documents) - len(seen_indices)):
        raise InputError(f"{corpus}: k needs {requested_count:,} new distinct documents, but it has {unseen_count:,}")
    if model and isinstance(options, active.Options):
        indices = _select_actively(
            model, documents, seen_indices, options.model_copy(update={"round_size": requested_count})
        )
    else:  # Earlier selections are sampled again, so that a sheet is the same however often it was extended.
        pool = _build_pool([document.text for document in documents], options)
        indices = sampler.select_indices(pool, requested_count + len(seen_indices), options)
    selected = [documents[index] for index in indices if index not in seen_indices][:requested_count]

    tasks = [Task(document.id, document.text) for document in selected]
    messages = [f"Skipped {skipped_count:,} empty or duplicate rows of {corpus}."] if skipped_count else []
    if sheet and sheet.suffix.lower() in TABLE_SUFFIXES:
        tasks = [task._replace(text=truncate_to_cell(task.text)) for task in tasks]
    if truncated_count := sum(task.text != document.text for task, document in zip(tasks, selected, strict=True)):
        messages.append(f"{truncated_count:,} texts are truncated to {MAX_CELL_LENGTH:,} characters to fit in a cell.")
    if model:
        tasks = _add_suggestions(tasks, model)
    if sheet:
        append_tasks(sheet, tasks, types)
    return PickResult(tasks, types, messages)


def describe_result(result: PickResult, sheet: Path) -> str:
    """Return the messages of `result`, and the user's next step."""
    if sheet.suffix.lower() in TABLE_SUFFIXES:
        advice = "Write each text's keyphrases with ; between them, or - for none."
    else:
        advice = f"Import it into {'Label Studio' if sheet.suffix.lower() == LABEL_STUDIO_SUFFIX else 'doccano'}."
    if any(task.suggestions for task in result.tasks):
        advice += " A suggestion counts only if you enter it as a label."
    summary = [f"Added {len(result.tasks):,} rows to {sheet}. {advice}"] if result.tasks else []
    return "\n".join([*result.messages, *summary])


def _load_sampler(request: PickRequest) -> tuple[Sampler, Settings]:
    name = request.sampler or DEFAULT_SAMPLER
    choices = {name: sampler for name, sampler in SAMPLERS.items() if not sampler.generates_documents}
    if name.endswith(".py"):
        if not isinstance(plugin := load_plugin(PluginSource.read(Path(name).expanduser())), PluginSampler):
            raise InputError(f"{name}: is a method; a sampler defines `pick`")
        choices[name] = plugin
    sampler = get_choice("sampler", name, choices)
    validate_keys(name, request.settings, sampler.options_class)
    if sampler.needs_model and not request.model:
        raise InputError(
            f"the sampler {name} needs a model (--model); select the first documents with {DEFAULT_SAMPLER}"
        )
    if sampler.needs_model and "round_size" in request.settings:
        raise InputError("round_size applies only to sweeps; each call of `pick` is one round, whose size k sets")
    return sampler, parse_settings(sampler.options_class, request.settings)


def _validate_request(request: PickRequest) -> None:
    corpus, sheet = request.corpus, request.sheet
    validate_local_paths(
        *(path for path in (corpus, sheet, request.model, *request.excluded) if isinstance(path, Path))
    )
    if request.k < 1:
        raise InputError(f"k must be at least 1, got {request.k}")
    keys = set(map(normalize_column_name, request.types))
    if len(keys - {""}) < len(request.types):
        raise InputError(f"types must have letters or digits, and must be distinct, got {list(request.types)}")
    if sheet and sheet.exists() and isinstance(corpus, Path) and corpus.exists() and sheet.samefile(corpus):
        raise InputError(f"{sheet}: is the corpus itself; name another file")
    if sheet and request.model and sheet.resolve().is_relative_to(request.model.resolve()):
        raise InputError(f"{sheet}: is inside the model {request.model}; name another file")


def _read_training_summary(model: Path) -> tuple[list[str], set[bytes]]:
    """Return the types and the text fingerprints of the model's labelled documents. Older models record neither."""
    validate_model_directory(model)
    index = json.loads((model / INDEX_FILE_NAME).read_bytes())
    return index.get("types", []), set(map(bytes.fromhex, index.get("labelled_fingerprints", [])))


def _compute_cell_fingerprint(text: str) -> bytes:
    return compute_fingerprint(truncate_to_cell(text))


def _find_seen_indices(documents: Sequence[Document], seen: set[bytes]) -> set[int]:
    """Return the indices of the documents that are in `seen`, or that equal an earlier one after truncation."""
    indices, seen = set(), set(seen)
    for index, document in enumerate(documents):
        fingerprint = _compute_cell_fingerprint(document.text)
        is_truncated = len(document.text) > MAX_CELL_LENGTH // 2
        if fingerprint in seen or (is_truncated and compute_fingerprint(document.text) in seen):
            indices.add(index)
        seen.add(fingerprint)
    return indices


def _build_pool(texts: Sequence[str], options: Settings) -> Pool:
    """Return the pool of `texts`, embedded and clustered if the sampler's `options` need that."""
    if not isinstance(options, Clustered):
        return Pool(texts)
    if options.clusters != "auto" and options.clusters > len(texts):
        raise InputError(f"clusters is {options.clusters}, but the corpus has {len(texts):,} distinct documents")
    from kpray.distributed.embedding_cache import load_or_cluster_pools

    embedder = ModelResolver().get_embedder(options)
    spec = ClusteringSpec(compute_digest(texts), embedder, options.clusters, options.kmeans_seed)
    return load_or_cluster_pools({spec: texts}, ResourceConfig())[spec]


def _select_actively(
    model: Path, documents: Sequence[Document], seen_indices: set[int], options: active.Options
) -> list[int]:
    from kpray.engine.hardware import Hardware

    def score_phrases(indices: Sequence[int]) -> list[PhraseScores]:
        candidates = [documents[index] for index in indices]
        prediction = load_model(model, Hardware.detect(gpu_fraction=1)).predict_documents(candidates)
        return active.collect_phrase_scores(candidates, prediction.span_scores)

    rng = np.random.default_rng([options.data_seed, len(seen_indices)])  # Each round gets another shortlist.
    return active.select_round([document.text for document in documents], seen_indices, score_phrases, options, rng)


def _add_suggestions(tasks: Sequence[Task], model: Path) -> list[Task]:
    from kpray.extractor.inference import Extractor

    suggested_tasks = []
    for task, row in zip(tasks, Extractor(model).predict([task.text for task in tasks]), strict=True):
        spans = sorted(row["spans"], key=lambda span: -span["score"])
        suggestions = [CharacterSpan(span["start"], span["end"], span["type"]) for span in spans]
        suggested_tasks.append(task._replace(suggestions=suggestions))
    return suggested_tasks
