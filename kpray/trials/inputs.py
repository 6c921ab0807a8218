"""Resolution of corpus and model names into summaries, documents and files, each computed once.

Resolving a trial also validates its settings against those inputs, so that planning reports what could not run.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kpray.corpora.catalog import CorpusSource, resolve_source_paths
from kpray.corpora.downloads import CatalogEntry
from kpray.corpora.episodes import loading as episode_loading
from kpray.corpora.episodes.loading import EpisodeSpec, EpisodeSummary, SplitSpec, summarize_episodes
from kpray.corpora.labels import CoarseTypeRule
from kpray.corpora.loading import Corpus, CorpusSummary, SubsampleConfig, load_corpus, summarize_corpus
from kpray.errors import InputError
from kpray.methods.common.validation import find_exceeded_limit
from kpray.models import ModelFiles, find_model
from kpray.settings import SettingError, Settings, UsesEmbedder
from kpray.trials.config import TrialConfig, get_model_key


class CorpusSourceError(SettingError):
    """An error in the definition of the corpus whose name is `key`."""


class ModelResolver:
    """Finds models by name. The `find_` methods return None for one that is unavailable; the `get_` methods never do.

    Args:
        base_directory: The directory that relative paths start from.
        download: Whether to download what is not available locally.
    """

    def __init__(self, base_directory: Path = Path(), download: bool = True) -> None:
        self._base_directory, self._download = base_directory, download
        self.models: dict[str, ModelFiles | None] = {}
        self._embedders: dict[tuple[str, str | None], ModelFiles | None] = {}  # by name and embedder_prefix

    def find_model(self, name: str, key: str = "model") -> ModelFiles | None:
        """Return the files of the model `name`. An invalid model raises a `SettingError` for the setting `key`."""
        if name not in self.models:
            with _attribute_errors_to(key):
                self.models[name] = find_model(name, self._base_directory, self._download)
        return self.models[name]

    def find_embedder(self, options: UsesEmbedder) -> ModelFiles | None:
        """Return the files of the embedder that `options` name, with its prefix."""
        if (cache_key := (options.embedder, options.embedder_prefix)) not in self._embedders:
            self._embedders[cache_key] = None
            model = self.find_model(options.embedder, "embedder")
            if model and (self._download or model.has_embedder_files()):
                with _attribute_errors_to("embedder"):
                    self._embedders[cache_key] = model.with_prefix(options.embedder_prefix)
        return self._embedders[cache_key]

    def get_model(self, name: str) -> ModelFiles:
        """Return the result of `find_model` for a model that is available."""
        model = self.find_model(name)
        assert model
        return model

    def get_embedder(self, options: UsesEmbedder) -> ModelFiles:
        """Return the result of `find_embedder` for an embedder that is available."""
        embedder = self.find_embedder(options)
        assert embedder
        return embedder

    def get_models(self, options: Settings, used_keys: Collection[str]) -> tuple[ModelFiles | None, ModelFiles | None]:
        """Return `Training.model` and `Training.embedder`. Without an encoder, the embedder is the `model`."""
        model_key = get_model_key(options, used_keys)
        embedder = self.get_embedder(options) if isinstance(options, UsesEmbedder) else None
        if embedder and model_key == "embedder":
            return embedder, None
        name = getattr(options, model_key, None)
        return self.get_model(name) if name else None, embedder


class InputResolver(ModelResolver):
    """Finds the corpora and models of trials. Call `resolve_trial` before the other methods that take a trial.

    Args:
        corpora: The corpus sources, by name.
        base_directory: The directory that relative paths start from.
        download: Whether to download what is not available locally.
    """

    def __init__(self, corpora: Mapping[str, CorpusSource], base_directory: Path, download: bool) -> None:
        super().__init__(base_directory, download)
        self._sources = corpora
        self._resolved_sources: dict[str, CorpusSource] = {}
        self._corpora: dict[tuple[str, SubsampleConfig], Corpus] = {}
        self.summaries: dict[tuple[str, SubsampleConfig], CorpusSummary | None] = {}
        self._episode_summaries: dict[tuple[str, SplitSpec | EpisodeSpec], EpisodeSummary | None] = {}

    def resolve_trial(self, trial: TrialConfig) -> bool:
        """Find and validate all the inputs of `trial`, and return whether all are available.

        Raises:
            SettingError: A setting names an invalid input, or does not fit its inputs.
        """
        has_data = self.resolve_data(trial)
        model = self.find_model(trial.model, trial.model_key) if trial.model else None
        has_embedder = not isinstance(trial.options, UsesEmbedder) or self.find_embedder(trial.options)
        if model:
            _validate_model(trial, model)
        return bool(has_data and has_embedder and (model or not trial.model))

    def resolve_data(self, trial: TrialConfig) -> bool:
        """Do as `resolve_trial`, but only for the corpora and the sampler's embedder."""
        has_corpora = self._resolve_episodes(trial) if trial.episodes else self._resolve_documents(trial)
        has_embedder = not trial.clustering_options or self.find_embedder(trial.clustering_options)
        return bool(has_corpora and has_embedder)

    def get_summary(self, name: str, subsample: SubsampleConfig) -> CorpusSummary:
        """Return the summary of a corpus that is available."""
        summary = self.summaries[name, subsample]
        assert summary
        return summary

    def get_counts(self, trial: TrialConfig) -> dict[str, int]:
        """Return the number of the trial's documents or episodes, by role."""
        if trial.episodes:
            return {role: summary.count for role, summary in self._get_episode_summaries(trial).items()}
        test_count = self.get_summary(*trial.data.test_corpus).counts["test"]
        return self.get_summary(trial.data.target, trial.data.subsample).counts | {"test": test_count}

    def get_digests(self, trial: TrialConfig) -> dict[str, str]:
        """Return the digests of the target's documents or episodes, by role."""
        if trial.episodes:
            return {role: summary.digest for role, summary in self._get_episode_summaries(trial).items()}
        return self.get_summary(trial.data.target, trial.data.subsample).digests

    def get_coarse_types(self, trial: TrialConfig) -> CoarseTypeRule | None:
        """Return the rule that groups the target's types, if the trial's scores include type error rates."""
        has_type_errors = trial.data.labels == "fine" and trial.learns_from not in ("nothing", "picks")
        return self._get_source(trial.data.target).coarse if has_type_errors else None

    def load_corpus(self, name: str, subsample: SubsampleConfig) -> Corpus:
        """Return the documents of a corpus."""
        if (name, subsample) not in self._corpora:
            self._corpora[name, subsample] = load_corpus(self._get_source(name), subsample)
        return self._corpora[name, subsample]

    def load_episodic_data(self, trial: TrialConfig, role: str) -> Sequence[Any]:
        """Return the documents of the role `sentences`, the episodes of another role, or () if the trial lacks it."""
        source = self._get_source(trial.data.target)
        spec = trial.build_episode_specs(source).get(role)
        if isinstance(spec, SplitSpec):
            return episode_loading.load_sentences(source, spec)
        episodes = episode_loading.load_episodes(source, spec) if spec else ()
        if role == "sentences":
            return list(dict.fromkeys(text for episode in episodes for text in (*episode.support, *episode.query)))
        return episodes

    @property
    def missing_names(self) -> list[str]:
        """The corpora, and then the models, that are not available."""
        summaries = [*self.summaries.items(), *self._episode_summaries.items()]
        corpus_names = {name for (name, _), summary in summaries if not summary}
        model_names = {name for name, model in self.models.items() if not model}
        model_names |= {name for (name, _), embedder in self._embedders.items() if not embedder}
        return sorted(corpus_names) + sorted(model_names)

    def describe_corpora(self) -> list[str]:
        """Return log lines with each corpus's split sizes, dropped rows and warnings, or its download instructions."""
        lines = [f"{name}: {_describe_summary(summary)}" for (name, _), summary in self.summaries.items() if summary]
        for entry in map(self._sources.get, self.missing_names):
            if isinstance(entry, CatalogEntry) and entry.download_instructions:
                lines.append(f"{entry.name} must be fetched by hand: {entry.download_instructions}")
        summaries = self._episode_summaries.items()
        warnings = (f"{name}: {warning}" for (name, _), summary in summaries if summary for warning in summary.warnings)
        return [*lines, *dict.fromkeys(warnings)]

    def _get_source(self, name: str) -> CorpusSource:
        if name not in self._resolved_sources:
            with _attribute_errors_to(name, CorpusSourceError):
                self._resolved_sources[name] = resolve_source_paths(self._sources[name], self._base_directory)
        return self._resolved_sources[name]

    def _get_episode_summaries(self, trial: TrialConfig) -> dict[str, EpisodeSummary]:
        name = trial.data.target
        specs = trial.build_episode_specs(self._get_source(name))
        return {role: summary for role, spec in specs.items() if (summary := self._episode_summaries[name, spec])}

    def _resolve_episodes(self, trial: TrialConfig) -> bool:
        name, source = trial.data.target, self._get_source(trial.data.target)
        specs = trial.build_episode_specs(source).values()
        for spec in specs:
            if (name, spec) not in self._episode_summaries:
                with _attribute_errors_to("target"):
                    self._episode_summaries[name, spec] = summarize_episodes(source, spec, self._download)
        return all(self._episode_summaries[name, spec] for spec in specs)

    def _resolve_documents(self, trial: TrialConfig) -> bool:
        target = self._summarize_corpus(trial.data.target, trial.data.subsample)
        source = self._summarize_corpus(trial.source, trial.data.source_subsample) if trial.source else target
        test = self._summarize_corpus(*trial.data.test_corpus)
        if not (target and source and test):
            return False
        _validate_test_data(trial, target, test)
        _validate_train_data(trial, target, source)
        return True

    def _summarize_corpus(self, name: str, subsample: SubsampleConfig) -> CorpusSummary | None:
        if (name, subsample) not in self.summaries:
            self.summaries[name, subsample] = summarize_corpus(self._get_source(name), subsample, self._download)
        return self.summaries[name, subsample]


def _validate_model(trial: TrialConfig, model: ModelFiles) -> None:
    """Raise `SettingError` if an explicit setting of a built-in method exceeds a limit of `model`."""
    explicit_values = {key: trial.settings[key] for key in trial.explicit_keys & trial.settings.keys()}
    if trial.is_builtin and (error := find_exceeded_limit(explicit_values, model)):
        raise error


def _validate_test_data(trial: TrialConfig, target: CorpusSummary, test: CorpusSummary) -> None:
    """Raise `SettingError` if the trial cannot be scored on `test`, which is `target` unless it is cross-corpus."""
    data, test_name = trial.data, trial.data.test_corpus[0]
    test_key = "test" if data.is_cross_corpus else "target"
    if not test.counts["test"]:
        raise SettingError(test_key, f"'{test_name}' has no test documents")
    for key, name, summary in (("target", data.target, target), (test_key, test_name, test)):
        if 0 < summary.phrases == summary.absent_phrases:
            raise SettingError(key, f"none of the keyphrases of '{name}' occurs in its text, so none can be extracted")
    if not trial.method.spec.predicts_types:
        for name, summary in [(test_name, test), *([(data.target, target)] if target.counts["dev"] else [])]:
            if summary.types.keys() - {"KEY"}:
                message = f"{data.method} predicts no types, but the spans of '{name}' have types; set `labels: span`"
                raise SettingError("method", message)
    if trial.learns_from != "nothing" and target.types and test.types and target.types.keys().isdisjoint(test.types):
        message = f"'{data.target}' and '{test_name}' have no type of span in common; set `labels: span`"
        raise SettingError("test", message)


def _validate_train_data(trial: TrialConfig, target: CorpusSummary, source: CorpusSummary) -> None:
    """Raise `SettingError` if `target` or `source` lacks the documents that the trial trains on."""
    name, pool_size, source_size = trial.data.target, target.counts["pool"], source.counts["pool"]
    k = trial.few_shot.k if trial.few_shot else 0
    clusters = trial.clustering_options.clusters if trial.clustering_options else "auto"
    if not pool_size:
        raise SettingError("target", f"'{name}' has no documents to learn from")
    if k > pool_size:
        message = f"k is {k:,}, but the pool of '{name}' has {pool_size:,} documents"
        raise SettingError("k", "; ".join([message, *_describe_dropped_rows(target)]))
    if clusters != "auto" and clusters > pool_size:
        raise SettingError("clusters", f"clusters is {clusters}, but the pool of '{name}' has {pool_size:,} documents")
    if trial.generator and target.types.keys() - {"KEY"}:
        message = f"generated keyphrases have no types, but those of '{name}' do; set `labels: span`"
        raise SettingError("sampler", message)
    stops_early = trial.is_builtin and trial.settings.get("early_stopping")
    if stops_early and "early_stopping" in trial.explicit_keys and not target.counts["dev"]:
        raise SettingError("early_stopping", f"early_stopping needs dev documents, but '{name}' has none in this trial")
    if trial.source == name:
        raise SettingError("source", f"'{name}' is both source and target, which would use more than k of its labels")
    if (count := trial.source_document_count) > source_size:
        raise SettingError("source", f"k = {k} needs {count} source documents, but '{trial.source}' has {source_size}")


def _describe_dropped_rows(summary: CorpusSummary) -> list[str]:
    """Return one phrase for each reason for which rows of the corpus were dropped."""
    return [f"{count:,} dropped ({reason})" for reason, count in summary.dropped.items() if count]


def _describe_summary(summary: CorpusSummary) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in summary.counts.items() if count)
    clauses = [sizes, *_describe_dropped_rows(summary)]
    if summary.absent_phrases:
        clauses.append(f"{summary.absent_phrases:,} of {summary.phrases:,} phrases are not in their text")
    return "; ".join(clauses)


@contextmanager
def _attribute_errors_to(key: str, error_class: type[SettingError] = SettingError) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error_class(key, str(error)) from None
