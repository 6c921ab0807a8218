"""Each document's candidates with all their inputs that need no labels, which a worker's trials share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from kpray.corpora.document import Document
from kpray.methods.span_ranker.encoding import WordEncoder
from kpray.methods.span_ranker.inputs import NetworkInput, PoolProfile, encode_documents
from kpray.methods.span_ranker.weights import PretrainedNetwork
from kpray.phrases.ngrams import PhraseTable
from kpray.phrases.segmentation import SegmentedText
from kpray.phrases.statistics import limit_word_count

BATCH_WORDS = 20_000
MAX_CACHED_WORDS = 250_000  # A word takes about 3 kB, with its candidates.

# The scales of the features are part of the stored format.
LOGIT_SCALE, FEATURE_SCALE, COMPETITION_SCALE = 0.3, 0.15, 0.3
WORD_FEATURE_SCALE = 1.5  # It is relative to a dimension of the word vector.

# These are the prior standard deviations of the features' weights. Corpora differ most in their keyphrases' form.
FEATURE_STD, FORM_FEATURE_STD, RELATIVE_LOGIT_STD = 0.8, 1.6, 0.4
FORM_FEATURES = {
    *("width", "is_wider_than_3", "is_wider_than_6", "is_wider_than_9", "count", "tf_idf"),
    *("ends_with_s", "inflection_ratio", "plural_ratio"),
    *("frequency", "clipped_frequency", "frequency_if_long", "titles", "votes", "mean_vote"),
}

type IrregularKeys = Mapping[int, np.ndarray]


class Candidates(NamedTuple):
    """The candidates of one document.

    Attributes:
        table: Their spans and phrases.
        vectors: The standardized vector of each word, followed by its features, in fp16.
        head_logits: The pretrained network's logits, with a row per phrase and a column per head.
        features: A row per phrase, in fp16.
        feature_stds: The prior standard deviation of each feature's weight.
    """

    table: PhraseTable
    vectors: torch.Tensor
    head_logits: np.ndarray
    features: torch.Tensor
    feature_stds: np.ndarray


@torch.no_grad()
def apply_network(pretrained: PretrainedNetwork, inputs: NetworkInput) -> Candidates:
    """Run the network with and without word vectors. The features let the labels reweight its heads and its inputs."""
    network, table = pretrained.network, inputs.table
    lexical_logits = network(inputs, uses_vectors=False)
    logits = network(inputs) if pretrained.uses_vectors else lexical_logits
    prior = logits[:, 1:].mean(1, keepdim=True)
    differences = [logits[:, 1:] - prior, lexical_logits[:, 1:] - lexical_logits[:, :1], prior - lexical_logits[:, :1]]
    features = [
        LOGIT_SCALE * torch.cat([prior + 3, *differences], 1),
        FEATURE_SCALE * network.phrase_standardizer(torch.from_numpy(inputs.phrase_features)),
        COMPETITION_SCALE * torch.from_numpy(_compute_competition(table, prior[:, 0].numpy(), len(inputs.vectors))),
    ]
    word_features = WORD_FEATURE_SCALE * network.word_standardizer(torch.from_numpy(inputs.word_features))
    vectors = torch.cat([torch.from_numpy(inputs.vectors), word_features], 1)
    stds = [
        FEATURE_STD,
        *[RELATIVE_LOGIT_STD] * (features[0].shape[1] - 1),
        *(FORM_FEATURE_STD if name in FORM_FEATURES else FEATURE_STD for name in inputs.phrase_feature_names),
        *[RELATIVE_LOGIT_STD] * features[2].shape[1],
    ]
    return Candidates(table, vectors.half(), logits.numpy(), torch.cat(features, 1).half(), np.array(stds, np.float32))


def concatenate_candidates(documents: Sequence[Candidates]) -> Candidates:
    """Return the candidates of one long document. A zero vector separates `documents`, whose phrases stay distinct."""
    tables, word_offset, span_offset, phrase_offset = [], 0, 0, 0
    for table, vectors, *_ in documents:
        starts, ends, phrase_indices, keys, first_spans, span_counts = table
        shifted = starts + word_offset, ends + word_offset, phrase_indices + phrase_offset
        tables.append((*shifted, keys, first_spans + span_offset, span_counts))
        word_offset += len(vectors) + 1
        span_offset += len(starts)
        phrase_offset += len(keys)
    return Candidates(
        PhraseTable(*map(np.concatenate, zip(*tables, strict=True))),
        torch.cat([torch.nn.functional.pad(candidates.vectors, (0, 0, 0, 1)) for candidates in documents]),
        np.concatenate([candidates.head_logits for candidates in documents]),
        torch.cat([candidates.features for candidates in documents]),
        documents[0].feature_stds,
    )


def _compute_competition(table: PhraseTable, logits: np.ndarray, word_count: int) -> np.ndarray:
    """Return each phrase's distance to the best overlapping phrase, the document's total, and the phrase's rank."""
    lengths = table.ends - table.starts
    span_offsets = np.cumsum(lengths) - lengths
    words = np.repeat(table.starts - span_offsets, lengths) + np.arange(lengths.sum())
    word_phrases = np.repeat(table.phrase_indices, lengths)
    best_by_word, best_by_phrase = np.full(word_count, -np.inf, np.float32), logits.copy()
    np.maximum.at(best_by_word, words, logits[word_phrases])
    np.maximum.at(best_by_phrase, word_phrases, best_by_word[words])
    total = np.full(len(logits), np.log(expit(logits).sum() + 0.3))
    ranks = np.sort(-logits).searchsorted(-logits).clip(max=200)
    return np.stack([(best_by_phrase - logits).clip(max=4), total, np.log1p(ranks) - 2], axis=1, dtype=np.float32)


@dataclass(eq=False)
class CandidateExtractor:
    """Computes `Candidates` for one encoder, pool and pretrained network, and caches them in memory."""

    encoder: WordEncoder
    pool: PoolProfile
    pretrained: PretrainedNetwork
    _cache: dict[tuple[object, ...], Candidates] = field(default_factory=dict, init=False)
    _cached_word_count: int = field(default=0, init=False)

    def extract_candidates(self, documents: Sequence[Document], irregular_keys: IrregularKeys) -> Iterator[Candidates]:
        """Yield the candidates of each of `documents`.

        Args:
            documents: The documents, whose labels are not read.
            irregular_keys: The sorted keys, by word count, of labelled phrases that the usual rules do not yield.
        """
        remaining = iter(documents)
        while batch := list(limit_word_count(remaining, BATCH_WORDS)):
            yield from self._extract_batch(batch, irregular_keys)

    def _extract_batch(self, documents: Sequence[Document], irregular_keys: IrregularKeys) -> list[Candidates]:
        extra_spans = [_find_irregular_spans(document, irregular_keys) for document in documents]
        keys = [(document.text, document.words, spans) for document, spans in zip(documents, extra_spans, strict=True)]
        if self._cached_word_count > MAX_CACHED_WORDS:
            self._cache, self._cached_word_count = {}, 0
        missing = {key: index for index, key in enumerate(keys) if key not in self._cache}
        encoded_documents = encode_documents([documents[index] for index in missing.values()], self.encoder, self.pool)
        for (key, index), encoded in zip(missing.items(), encoded_documents, strict=True):
            table = encoded.candidates
            if extra_spans[index]:
                spans = np.unique(np.r_[np.c_[table.starts, table.ends], extra_spans[index]], axis=0)
                table = PhraseTable.from_spans(encoded.text, spans[:, 0].copy(), spans[:, 1].copy())
            self._cache[key] = apply_network(self.pretrained, encoded.build_input(table))
            self._cached_word_count += len(encoded.text) + 10
        return [self._cache[key] for key in keys]


def collect_irregular_keys(documents: Sequence[Document]) -> IrregularKeys:
    """Return the keys of the gold spans that are not candidates, such as very long ones and those with commas."""
    keys_by_length: dict[int, set[int]] = {}
    for document in documents:
        text = SegmentedText(document)
        candidates = set(zip(*(indices.tolist() for indices in text.find_candidates()), strict=True))
        for start, end, _ in document.spans:
            if (start, end) not in candidates:
                keys_by_length.setdefault(end - start, set()).update(text.compute_keys(*np.c_[[start, end]]).tolist())
    return {length: np.array(sorted(keys), np.uint64) for length, keys in keys_by_length.items()}


def _find_irregular_spans(document: Document, irregular_keys: IrregularKeys) -> tuple[tuple[int, int], ...]:
    if not irregular_keys:
        return ()
    starts, ends = SegmentedText(document).find_phrases(irregular_keys)
    return tuple(zip(starts.tolist(), ends.tolist(), strict=True))
