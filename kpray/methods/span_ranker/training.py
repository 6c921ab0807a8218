"""Training of the span ranker: a profile of the unlabelled pool, then weights from the labels, then a threshold."""

from dataclasses import replace
from functools import lru_cache

from scipy.special import expit

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.methods.base import Training
from kpray.methods.span_ranker.adaptation import create_prior_scorer, fit_scorer
from kpray.methods.span_ranker.candidates import CandidateExtractor, collect_irregular_keys
from kpray.methods.span_ranker.decoding import compute_threshold
from kpray.methods.span_ranker.encoding import WordEncoder, load_word_encoder
from kpray.methods.span_ranker.inputs import PoolProfile, compute_labels, select_sample
from kpray.methods.span_ranker.model import SpanRanker
from kpray.methods.span_ranker.span_types import TypeClassifier
from kpray.methods.span_ranker.weights import load_network, select_pretraining_corpora
from kpray.phrases.segmentation import SegmentedText

MIN_EXPECTED_PHRASES = 0.5


def fit_span_ranker(training: Training, hardware: Hardware) -> SpanRanker:
    """Fit the scorer to `training.picks`, and set the threshold on unlabelled documents."""
    assert training.model
    encoder = load_word_encoder(training.model, training.options.encoder_layers, hardware)
    documents, pool = training.picks, tuple(training.unlabelled or training.picks)
    pool_extractor, inference_extractor = _create_extractors(pool, encoder)
    irregular_keys = collect_irregular_keys(documents)
    labelled = list(pool_extractor.extract_candidates(documents, irregular_keys))
    sample = list(pool_extractor.extract_candidates(select_sample(pool), irregular_keys))
    pairs = zip(documents, labelled, strict=True)
    labels = [
        compute_labels(document, SegmentedText(document), candidates.table.keys) for document, candidates in pairs
    ]
    corpora = pool_extractor.pretrained.corpora
    scorer = fit_scorer(labelled, labels, sample) if documents else create_prior_scorer(sample[0], corpora)
    probabilities = [expit(scorer.compute_logits(candidates)) for candidates in sample]
    threshold = compute_threshold([candidates.table for candidates in sample], probabilities)
    # Without labels, the documents to predict are the pool, so their own counts are subtracted, and each gets a phrase.
    extractor, min_expected_phrases = (inference_extractor, MIN_EXPECTED_PHRASES) if documents else (pool_extractor, 0)
    type_classifier = TypeClassifier.from_documents(documents, labelled)
    return SpanRanker(extractor, scorer, type_classifier, irregular_keys, threshold, min_expected_phrases)


@lru_cache(maxsize=1)
def _create_extractors(
    pool: tuple[Document, ...], encoder: WordEncoder
) -> tuple[CandidateExtractor, CandidateExtractor]:
    """Return an extractor that subtracts a pool document's own counts, and one that keeps no document's key."""
    profile = PoolProfile.from_documents(pool, encoder)
    pretrained = load_network(encoder.fingerprint, select_pretraining_corpora(profile.statistics.document_keys))
    keyless_profile = profile._replace(statistics=replace(profile.statistics, document_keys=frozenset()))
    return CandidateExtractor(encoder, profile, pretrained), CandidateExtractor(encoder, keyless_profile, pretrained)
