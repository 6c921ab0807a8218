"""Scores the KeyBERT and YAKE packages on the test documents of a corpus, by the rule of kpray's F1@k.

python -m benchmarks.unsupervised [CORPUS]
"""

import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import yake
from keybert import KeyBERT

from kpray.corpora.catalog import CATALOG
from kpray.corpora.document import Document
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.metrics.phrases import stem_tokens
from kpray.metrics.ranked import CUTOFFS, PhraseRanking, compute_ranked_scores

PHRASE_COUNT = 3 * max(CUTOFFS)  # Phrases with the same stems count once, so more than the largest k are requested.
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"  # KeyBERT's default.

type Keywords = Sequence[tuple[str, float]]  # Phrases and their scores, best first.


def extract_keywords(texts: list[str]) -> Iterator[tuple[str, Sequence[Keywords]]]:
    """Yield each configuration's name and keywords. Only the phrase length and count differ from the defaults."""
    for word_count in (2, 3):
        extractor = yake.KeywordExtractor(n=word_count, top=PHRASE_COUNT)
        yield f"YAKE {version('yake')}, up to {word_count} words", list(map(extractor.extract_keywords, texts))
    model = KeyBERT(EMBEDDER)
    for word_count in (1, 2, 3):
        keywords = model.extract_keywords(texts, keyphrase_ngram_range=(1, word_count), top_n=PHRASE_COUNT)
        yield f"KeyBERT {version('keybert')}, up to {word_count} words", keywords


def stem_phrases(document: Document, keywords: Keywords) -> PhraseRanking:
    ranking = list(dict.fromkeys(stem_tokens(phrase.split()) for phrase, _ in keywords))
    return PhraseRanking({stem_tokens(phrase.split()) for phrase in document.phrases}, set(ranking), ranking)


def main(corpus_name: str = "inspec-ranked") -> None:
    documents = load_corpus(CATALOG[corpus_name], SubsampleConfig()).test
    print(f"{corpus_name}, {len(documents)} test documents: F1@{' / '.join(map(str, CUTOFFS))}")
    for name, keywords in extract_keywords([document.text for document in documents]):
        scores = compute_ranked_scores(list(map(stem_phrases, documents, keywords)))
        print(f"{name:32}", " / ".join(f"{scores[f'f1@{k}']:.2f}" for k in CUTOFFS), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
