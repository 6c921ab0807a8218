"""The coverage sampler discounts the phrases of the documents that it has selected."""

import numpy as np

from kpray.sampling import coverage
from kpray.sampling.base import Pool


def test_coverage_selects_one_document_of_each_topic():
    topics = ["Sourdough starter", "Espresso grinder", "Wok seasoning"]
    texts = [f"{topic}\nWhy is my {topic} like this on day {day}? The {topic}!" for topic in topics for day in range(9)]
    indices = coverage.pick(Pool(texts), 3, coverage.Options(), np.random.default_rng(0))
    assert {index // 9 for index in indices} == {0, 1, 2}
