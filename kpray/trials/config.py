"""A trial's configuration: the settings of one grid point, validated and grouped by their consumer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from kpray.corpora.catalog import CorpusSource
from kpray.corpora.episodes.loading import EpisodeSpec, SplitSpec, has_released_episodes, has_type_splits
from kpray.corpora.labels import LabelGranularity
from kpray.corpora.loading import SubsampleConfig
from kpray.methods import METHODS
from kpray.methods.base import LearnsFrom, Method
from kpray.methods.common.settings import TrainingContext, TrainingSettings
from kpray.sampling.base import Clustered, DocumentGenerator, Sampler
from kpray.settings import Count, Name, Seed, Settings, Size, UsesEmbedder, UsesModel, parse_settings

MAX_EPISODES = 100_000

Ways = Annotated[int, Field(ge=1, le=100)]
Shots = Annotated[int, Field(ge=1, le=100)]

_get_subsample_config = lru_cache(SubsampleConfig)  # planning needs it many times per trial


class DataSettings(Settings):
    """The settings of every trial: its method, its corpora and their subsampling."""

    target: Name
    method: Name
    test: Name | None = None  # the corpus whose test split is scored, if it is not the target
    pool_size: Count | None = 22_000
    dev_size: Size | None = None
    test_size: Count | None = None
    subsample_seed: Seed = 42
    labels: LabelGranularity = "fine"

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        """Episodes are not subsampled by document, and are always those of the target."""
        is_episodic = config["learns_from"] in ("episodes", "sentences")
        return {"test", "pool_size", "dev_size", "test_size"} if is_episodic else set()

    @property
    def subsample(self) -> SubsampleConfig:
        """The subsample of the target corpus."""
        return _get_subsample_config(self.pool_size, self.dev_size, self.test_size, self.subsample_seed, self.labels)

    @property
    def source_subsample(self) -> SubsampleConfig:
        """The subsample of a source corpus, which has only a pool."""
        return SubsampleConfig(dev_size=0, test_size=0, subsample_seed=self.subsample_seed, labels=self.labels)

    @property
    def is_cross_corpus(self) -> bool:
        """Whether the test split is that of another corpus than the target."""
        return self.test not in (None, self.target)

    @property
    def test_corpus(self) -> tuple[str, SubsampleConfig]:
        """The name and the subsample of the corpus whose test split is scored."""
        if self.test and self.is_cross_corpus:
            return self.test, SubsampleConfig(0, 0, self.test_size, self.subsample_seed, self.labels)
        return self.target, self.subsample


class FewShotSettings(Settings):
    """The labelled documents of a method that trains on a sample of `k`."""

    k: Count
    sampler: Name = "stratified"
    source: Name | None = None
    data_seed: Seed = 42

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        """Here `data_seed` only seeds the source sample. A sampler that uses it declares it too."""
        if not config["takes_source"]:
            return {"source", "data_seed"}
        return set() if self.source else {"data_seed"}


class EpisodeSettings(Settings):
    """The settings of a trial that is scored on N-way K-shot episodes."""

    split: Literal["intra", "inter"]
    ways: Ways
    shots: Shots = 1
    episodes: Literal["auto", "released", "sampled"] = "auto"
    train_ways: Ways | None = None  # None means `ways`
    train_shots: Shots | None = None  # None means `shots`
    train_episodes: Annotated[Count, Field(le=MAX_EPISODES)] | None = None
    dev_episodes: Annotated[Size, Field(le=MAX_EPISODES)] | None = None
    test_episodes: Annotated[Count, Field(le=MAX_EPISODES)] | None = None
    data_seed: Seed = 42
    type_seed: Seed = 0

    @property
    def train_shape(self) -> tuple[int, int]:
        """The ways and shots of the training episodes."""
        return self.train_ways or self.ways, self.train_shots or self.shots

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        """`config` must include the result of `resolve_origin`."""
        unused_keys = {"data_seed", "type_seed"} if self.episodes == "released" else set()
        if config.get("has_type_splits"):
            unused_keys.add("type_seed")
        if config["learns_from"] == "sentences":
            unused_keys |= {"train_ways", "train_shots", "train_episodes"}
        return unused_keys

    def resolve_origin(self, learns_from: LearnsFrom, corpus: CorpusSource) -> dict[str, Any]:
        """Return the config entries that depend on `corpus`.

        `episodes: auto` becomes "released" if the corpus has episodes of both the training and the test shape.
        """
        origin = self.episodes
        if origin == "auto":
            shapes = [(self.ways, self.shots), *([self.train_shape] if learns_from == "episodes" else [])]
            is_released = all(has_released_episodes(corpus, self.split, *shape) for shape in shapes)
            origin = "released" if is_released else "sampled"
        return {"episodes": origin, "has_type_splits": has_type_splits(corpus)}

    def build_notes(self, labels: LabelGranularity, counts: Mapping[str, int]) -> list[str]:
        """Return the caption notes on the episodes. `counts` has the number of episodes by role."""
        notes = [] if self.episodes == "released" else ["Episodes are sampled, N-way K~2K."]
        if self.test_episodes == counts["test"]:
            notes.append(f"Test episodes are capped at {self.test_episodes:,}.")
        if self.train_ways and self.train_ways != self.ways:
            notes.append(f"Training episodes are {self.train_ways}-way, whatever the test episodes are.")
        if labels == "span" or (labels == "coarse" and self.split == "inter"):
            notes.append(f"With `labels: {labels}`, the {self.split} split's test labels also occur in training.")
        return notes


@dataclass(frozen=True)
class TrialConfig:
    """The validated settings of one trial.

    Attributes:
        options: The method's training settings.
        decoding: The method's settings that need no new training.
        few_shot: None, like `sampler` and `sampler_options`, unless the method trains on a sample of k documents.
        episodes: None unless the method is scored on episodes.
        settings: The values, from all of these groups, that can affect the result.
        explicit_keys: The keys that the trial's grid block sets.
    """

    data: DataSettings
    method: Method
    sampler: Sampler | None
    options: Settings
    decoding: Settings
    few_shot: FewShotSettings | None
    sampler_options: Settings | None
    episodes: EpisodeSettings | None
    settings: dict[str, Any]
    explicit_keys: frozenset[str] = frozenset()

    @classmethod
    def from_config(cls, config: Mapping[str, Any], method: Method, samplers: Mapping[str, Sampler]) -> Self:
        """Validate the `config` of one grid point. Unused keys, and a source that `method` would ignore, are reset.

        Raises:
            SettingError: A value is invalid, or a required key is missing.
        """
        spec = method.spec
        config = {**config, "learns_from": spec.learns_from, "takes_source": spec.supports_source}
        settings: dict[str, Any] = {}

        def parse_group[T: Settings](settings_class: type[T]) -> T:
            group = parse_settings(settings_class, config)
            if unused_keys := group.get_unused_keys(config):
                group = parse_settings(settings_class, {key: config[key] for key in config if key not in unused_keys})
            settings.update({key: value for key, value in vars(group).items() if key not in unused_keys})
            return group

        data = parse_group(DataSettings)
        few_shot = parse_group(FewShotSettings) if spec.learns_from == "picks" else None
        sampler = samplers[few_shot.sampler] if few_shot else None
        sampler_options = parse_group(sampler.options_class) if sampler else None
        episodes = parse_group(EpisodeSettings) if spec.is_episodic else None
        options, decoding = parse_group(spec.options_class), parse_group(spec.decoding_class)
        keys = frozenset(config)
        trial = cls(data, method, sampler, options, decoding, few_shot, sampler_options, episodes, settings, keys)
        if trial.source and not trial.source_document_count:
            return cls.from_config({**config, "source": None}, method, samplers)
        return trial

    def build_episode_specs(self, corpus: CorpusSource) -> dict[str, SplitSpec | EpisodeSpec]:
        """Return what an episodic trial reads from its target `corpus`, by role.

        The roles are `sentences`, `dev` and `test`. A method that trains on episodes also has `train`, and
        `selection`: dev episodes of the training shape, on which its checkpoint is selected.
        """
        settings = self.episodes
        assert settings and settings.episodes != "auto"
        origin, shape = settings.episodes, (settings.ways, settings.shots)
        seed = self.data.subsample_seed if origin == "released" else settings.data_seed
        train, dev, test = (
            SplitSpec(settings.split, part, settings.type_seed, self.data.labels) for part in ("train", "dev", "test")
        )
        train_episodes = EpisodeSpec(train, *settings.train_shape, origin, settings.train_episodes, seed)
        specs: dict[str, SplitSpec | EpisodeSpec] = {
            "sentences": train_episodes if origin == "released" and not has_type_splits(corpus) else train,
            "dev": EpisodeSpec(dev, *shape, origin, settings.dev_episodes, seed),
            "test": EpisodeSpec(test, *shape, origin, settings.test_episodes, seed),
        }
        if self.learns_from == "episodes":
            specs["train"] = train_episodes
            specs["selection"] = EpisodeSpec(dev, *settings.train_shape, origin, settings.dev_episodes, seed)
        return specs

    def build_training_context(self, counts: Mapping[str, int], hidden_size: int | None = None) -> TrainingContext:
        """Return what `auto` options depend on. `counts` has the number of documents or episodes by role."""
        document_count = self.few_shot.k if self.few_shot else counts.get("pool", 0)
        return TrainingContext(document_count, counts["dev"] > 0, hidden_size)

    def describe_options(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """Return the options that the trial's ID hashes.

        An explicit `epochs` disables the default `min_steps`. Where that default had no effect, the ID is unchanged.
        """
        options, keys = self.options, self.explicit_keys
        disables_min_steps = "epochs" in keys and "min_steps" not in keys and "min_steps" in self.settings
        if disables_min_steps and self.is_builtin and isinstance(options, TrainingSettings):
            options = options.restore_default("min_steps", self.build_training_context(counts))
        return options.get_identity()

    @property
    def is_builtin(self) -> bool:
        """Whether the method is kpray's. A plug-in's options have their own meaning, whatever their names are."""
        return self.data.method in METHODS

    @property
    def metric_directions(self) -> dict[str, bool]:
        """`higher_is_better` for each metric that a plug-in declares with a direction."""
        return {} if self.is_builtin else self.method.spec.metric_directions

    @property
    def learns_from(self) -> LearnsFrom:
        """The kind of labelled data that the method trains on."""
        return self.method.spec.learns_from

    @property
    def trained_as(self) -> str:
        """The name of the method whose `fit` runs: another one if this method only decodes differently."""
        return self.method.spec.trained_as or self.data.method

    @property
    def model_key(self) -> str:
        """The setting that names `Training.model`."""
        return get_model_key(self.options, self.settings)

    @property
    def model(self) -> str | None:
        """The name of `Training.model`, if the method has one."""
        return getattr(self.options, self.model_key, None)

    @property
    def generator(self) -> DocumentGenerator | None:
        """The sampler's document generator, if it has one."""
        return self.sampler.generator if self.sampler else None

    @property
    def clustering_options(self) -> Clustered | None:
        """The sampler's options, if it needs a clustered pool."""
        return self.sampler_options if isinstance(self.sampler_options, Clustered) else None

    @property
    def source(self) -> str | None:
        """The name of the source corpus, if the trial trains on one."""
        return self.few_shot.source if self.few_shot else None

    @property
    def source_document_count(self) -> int:
        """The number of source documents that the method trains on."""
        if not (self.few_shot and self.few_shot.source):
            return 0
        return self.method.spec.count_source_documents(self.options, self.few_shot.k)


def get_model_key(options: Settings, used_keys: Collection[str]) -> str:
    """Return "model" if a method with `options` trains an encoder, and "embedder" otherwise."""
    only_embeds = isinstance(options, UsesEmbedder) and "model" not in used_keys
    return "model" if isinstance(options, UsesModel) and not only_embeds else "embedder"
