"""Comparison of the user's own corpora, models and plug-ins with those that a manifest's results came from.

Catalog corpora and hub models are pinned, so they are not read. An input that is not available locally is skipped.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kpray.corpora.episodes.loading import summarize_episodes
from kpray.corpora.loading import SubsampleConfig, summarize_corpus
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError
from kpray.models import find_model
from kpray.plugins.source import PluginSource
from kpray.storage.records import TrialRecord
from kpray.sweep.spec import SweepSpec
from kpray.trials.config import TrialConfig

type Digests = Mapping[str, str]  # by split


@dataclass
class InputComparison:
    """How a sweep's inputs differ from those in a manifest."""

    changed: set[str] = field(default_factory=set)  # descriptions, such as "corpus 'own'"
    unavailable: set[str] = field(default_factory=set)
    corpus_matches: list[bool] = field(default_factory=list)  # per compared corpus: is any non-empty split unchanged?


def compare_inputs(sweep: SweepSpec, manifest: Mapping[str, Any], records: Iterable[TrialRecord]) -> InputComparison:
    """Compare the inputs that `sweep` names now with `manifest` and with the `records` of its trials."""
    comparison = InputComparison()
    _compare_corpora(sweep, manifest["corpora"], comparison)
    _compare_models(sweep, manifest.get("models", {}), comparison)
    _compare_plugins(sweep, records, comparison)
    return comparison


def describe_episodes(trial: TrialConfig) -> str:
    """Return the label of the trial's episodes in a manifest."""
    settings = trial.episodes
    assert settings
    seed = f", data_seed = {settings.data_seed}" if settings.episodes == "sampled" else ""
    return f"{settings.split}, {settings.ways}-way {settings.shots}-shot, {settings.episodes}{seed}"


def find_model_directories(sweep: SweepSpec, names: Iterable[str]) -> dict[str, Path]:
    """Return the directory of each of the model `names` that is local."""
    return {name: path for name in names if (path := sweep.directory / Path(name).expanduser()).is_dir()}


def _compare_corpora(sweep: SweepSpec, entries: Iterable[Mapping[str, Any]], comparison: InputComparison) -> None:
    get_trials = cache(lambda: [point.trial for point in sweep.expand_grid()])
    for entry in entries:
        name, spec = entry["name"], sweep.corpora.get(entry["name"])
        if not isinstance(spec, CorpusSpec) or "digests" not in entry:
            continue
        try:
            spec = spec.resolve_paths(sweep.directory)
            current = _hash_episodes(spec, entry, get_trials()) if "episodes" in entry else _hash_documents(spec, entry)
        except InputError:
            comparison.unavailable.add(f"corpus '{name}'")
            continue
        if current:
            expected, splits = entry["digests"], [split for split, count in entry.get("counts", {}).items() if count]
            if expected not in current:
                comparison.changed.add(f"corpus '{name}'")
            comparison.corpus_matches.append(
                any(digests.get(split) == expected[split] for digests in current for split in splits)
            )


def _hash_documents(spec: CorpusSpec, entry: Mapping[str, Any]) -> list[Digests]:
    """Return the current digests of the subsample that `entry` describes, which are empty if `spec` is unreadable."""
    values = {key: entry.get(key) for key in SubsampleConfig().to_dict()}
    try:
        summary = summarize_corpus(spec, TypeAdapter(SubsampleConfig).validate_python(values), download=False)
    except (InputError, ValidationError):
        summary = None
    return [summary.digests if summary else {}]


def _hash_episodes(spec: CorpusSpec, entry: Mapping[str, Any], trials: Iterable[TrialConfig]) -> list[Digests]:
    """Return the current digests of each of `trials` that has the corpus and the episode label of `entry`."""
    distinct_specs = {
        tuple(trial.build_episode_specs(spec).items())
        for trial in trials
        if trial.episodes and (trial.data.target, describe_episodes(trial)) == (entry["name"], entry["episodes"])
    }
    return [
        {role: summary.digest for role, part in parts if (summary := summarize_episodes(spec, part, download=False))}
        for parts in distinct_specs
    ]


def _compare_models(sweep: SweepSpec, revisions: Mapping[str, str], comparison: InputComparison) -> None:
    for name in find_model_directories(sweep, revisions):
        with suppress(InputError):  # a clone can have the directory without its weights
            if (model := find_model(name, sweep.directory, download=False)) and model.revision != revisions[name]:
                comparison.changed.add(f"model '{name}'")


def _compare_plugins(sweep: SweepSpec, records: Iterable[TrialRecord], comparison: InputComparison) -> None:
    recorded_digests = {
        (str(record.settings.get(role)), digest)
        for record in (records if sweep.plugins else ())
        for role, digest in record.plugin_digests.items()
    }
    for name, digest in recorded_digests:
        if name not in sweep.plugins:
            continue
        try:
            if PluginSource.read(sweep.plugins[name]).digest != digest:
                comparison.changed.add(f"plug-in '{name}'")
        except InputError:
            (comparison.changed if sweep.plugins[name].exists() else comparison.unavailable).add(f"plug-in '{name}'")
