"""Each cluster's top scorer, and then similar documents that a language model writes and labels (SC-ChatGPT).

This module is also the sampler's `DocumentGenerator`.
"""

from collections.abc import Collection, Sequence
from itertools import cycle, islice

import numpy as np

from kpray.corpora.document import Document
from kpray.sampling import generation, stratified
from kpray.sampling.base import Clustered, Pool
from kpray.sampling.chat import Endpoint
from kpray.settings import Name

VERSION = generation.VERSION


class Options(Clustered):
    """Settings of `stratified-llm`. There is no default endpoint, so text is sent only to a server that is named."""

    llm_endpoint: Endpoint
    llm_model: Name


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return the index of the top scorer of each of the `k` largest clusters, the largest first."""
    assert pool.clustering
    return stratified.order_pool(pool.clustering, "equal")[: min(k, pool.clustering.count)].tolist()


def generate_documents(
    examples: Sequence[Document], count: int, options: Options, excluded_fingerprints: Collection[bytes]
) -> list[Document]:
    """Return `count` generated documents, using `examples` round-robin in the prompt."""
    endpoint, model, seen = options.llm_endpoint, options.llm_model, set(excluded_fingerprints)
    streams = [generation.generate_similar_documents(example, endpoint, model, seen) for example in examples]
    return [next(stream) for stream in islice(cycle(streams), count)]


def build_note(cluster_count: int, options: Options) -> str:
    """Return the table note that says how many labels are real."""
    return (
        f"With {cluster_count} clusters, stratified-llm uses {cluster_count} real target labels, "
        f"or k if that is fewer; its other documents are model-labelled, written by {options.llm_model}."
    )
