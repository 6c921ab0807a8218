"""Rebuilds the span ranker's pretrained networks in kpray/methods/span_ranker/pretrained.

python -m benchmarks.pretrain [ENCODER ...]

Afterwards, raise the method's version.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kpray.corpora.catalog import CATALOG
from kpray.corpora.document import Document
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.words import normalize_characters
from kpray.engine.hardware import Hardware
from kpray.methods.base import sample_unlabelled_documents
from kpray.methods.span_ranker import PRETRAINED_ENCODERS, PRETRAINING_CORPORA, Options
from kpray.methods.span_ranker.encoding import load_word_encoder
from kpray.methods.span_ranker.pretraining import build_examples, pretrain_network
from kpray.methods.span_ranker.weights import NO_CORPUS, save_document_keys, save_networks
from kpray.models import find_model
from kpray.phrases.segmentation import SegmentedText

EVALUATION_CORPORA = "inspec", "inspec-ranked"  # They are read only to exclude their documents from the other corpora.


def get_opening(document: Document) -> str:
    """Return the first letters of `document`, which are the same under each corpus's preprocessing."""
    return "".join(filter(str.isalpha, normalize_characters(document.text[:200])))[:40]


def main(encoder_names: Sequence[str]) -> None:
    config = SubsampleConfig(labels="span")
    corpora = {name: load_corpus(CATALOG[name], config) for name in (*PRETRAINING_CORPORA, *EVALUATION_CORPORA)}
    documents = {name: [*corpus.pool, *corpus.dev, *corpus.test] for name, corpus in corpora.items()}
    save_document_keys({name: {SegmentedText(item).key for item in documents[name]} for name in PRETRAINING_CORPORA})
    corpus_counts = Counter(opening for name in documents for opening in set(map(get_opening, documents[name])))
    for encoder_name in encoder_names:
        encoder = load_word_encoder(
            find_model(encoder_name, Path(), True), Options().encoder_layers, Hardware.detect(1)
        )
        examples = {}
        for name, count in PRETRAINING_CORPORA.items():
            pool = corpora[name].pool
            sample = [pool[index] for index in np.random.default_rng(0).permutation(len(pool))[:count]]
            sample = [document for document in sample if corpus_counts[get_opening(document)] == 1]
            examples[name] = build_examples(sample, sample_unlabelled_documents(pool, reads_pool=True), encoder)
            print(f"{encoder_name}: {len(sample)} documents of {name}", flush=True)
        networks = {
            held_out: pretrain_network([corpus for name, corpus in examples.items() if name != held_out])
            for held_out in (NO_CORPUS, *PRETRAINING_CORPORA)
        }
        save_networks(encoder.fingerprint, networks, is_default=encoder_name == PRETRAINED_ENCODERS[0])


if __name__ == "__main__":
    main(sys.argv[1:] or PRETRAINED_ENCODERS)
