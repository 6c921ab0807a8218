"""The sampler interface: a sampler's input, its base settings and its declared capabilities."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, Protocol

import numpy as np

from kpray.corpora.document import Document
from kpray.sampling.kmeans import Clustering
from kpray.settings import Count, Seed, Settings, UsesEmbedder

type Phrase = tuple[str, ...]  # Normalized words.
type PhraseScores = Mapping[Phrase, float]  # The probability that each candidate of a document is a keyphrase.


class Clustered(UsesEmbedder):
    """Base settings of a sampler that needs `Pool.embeddings` and `Pool.clustering`."""

    clusters: Count | Literal["auto"] = "auto"  # A corpus can override this default.
    kmeans_seed: Seed = 27


class Embedded(Clustered):
    """Base settings of a sampler that needs only `Pool.embeddings`. Its pool is a single cluster."""

    clusters: Count | Literal["auto"] = 1

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        return {"clusters", "kmeans_seed"}


@dataclass(frozen=True)
class Pool:
    """The unlabelled documents that a sampler selects from.

    Attributes:
        texts: The text of each document.
        embeddings: One row per document, or None unless the sampler's `Options` derive from `Clustered`.
        clustering: The k-means clustering of `embeddings`, or None without them.
        score_phrases: `score_phrases(selected, candidates)` trains a model on the documents with the indices
            `selected`, and returns its scores for `candidates`. It is None unless the sampler `needs_model`.
    """

    texts: Sequence[str]
    embeddings: np.ndarray | None = None
    clustering: Clustering | None = None
    score_phrases: Callable[[Sequence[int], Sequence[int]], Sequence[PhraseScores]] | None = None


class DocumentGenerator(Protocol):
    """The second stage of a sampler that selects fewer than k documents and generates the rest."""

    def generate_documents(
        self, examples: Sequence[Document], count: int, options: Any, excluded_fingerprints: Collection[bytes]
    ) -> list[Document]:
        """Return `count` labelled documents. The result for a smaller `count` is a prefix of that for a larger one.

        Args:
            examples: The selected documents, with their labels.
            count: The number of documents to generate.
            options: An instance of the sampler's `options_class`.
            excluded_fingerprints: The fingerprints of the target corpus, which no generated document may have.
        """
        ...

    def build_note(self, cluster_count: int, options: Any) -> str:
        """Return the table note that says how many labels are real and which model wrote the others."""
        ...


@dataclass(frozen=True)
class Sampler:
    """A built-in or plug-in sampler, with its capabilities.

    Attributes:
        pick: `pick(pool, k, options, rng)` returns `k` distinct indices into `pool.texts` in selection order, so that
            the result for a smaller `k` is a prefix. Call it through `select_indices`.
        options_class: The settings that a sweep file can give the sampler.
        version: Part of trial IDs. It must change whenever `pick` selects differently.
        description: `kpray list` prints its first line.
        generator: Supplies the remaining documents if `pick` returns fewer than `k` indices.
        needs_model: Whether the pool must have `score_phrases`.
    """

    pick: Callable[[Pool, int, Any, np.random.Generator], list[int]]
    options_class: type[Settings]
    version: int | str
    description: str = ""
    generator: DocumentGenerator | None = None
    needs_model: bool = False

    @staticmethod
    def from_module(
        module: ModuleType, generator: DocumentGenerator | None = None, needs_model: bool = False
    ) -> "Sampler":
        """Return the sampler that `module` defines with `pick`, `Options`, `VERSION` and its docstring."""
        return Sampler(module.pick, module.Options, module.VERSION, module.__doc__ or "", generator, needs_model)

    @property
    def generates_documents(self) -> bool:
        return self.generator is not None

    @property
    def needs_clusters(self) -> bool:
        """Whether the pool must have embeddings and a clustering."""
        return issubclass(self.options_class, Clustered)

    def select_indices(self, pool: Pool, k: int, options: Settings) -> list[int]:
        """Return the indices of the selected documents in `pool`, in selection order.

        Args:
            pool: The documents to select from.
            k: The number of documents to label.
            options: An instance of `options_class`. Its `data_seed`, or 0 if it has none, seeds the random generator.
        """
        return self.pick(pool, k, options, np.random.default_rng(dict(options).get("data_seed", 0)))
