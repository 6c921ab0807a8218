"""Measures the F1 that `train --format transformers` costs, on the dev split, after training on 50 random labels.

python -m benchmarks.distillation CORPUS [METHOD]
"""

import random
import sys
import time

from kpray.commands.train import parse_method_settings, prepare_conversion
from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.engine.hardware import Hardware
from kpray.extractor.cross_validation import split_into_folds
from kpray.extractor.student import Student
from kpray.methods import DEFAULT_METHOD, METHODS
from kpray.methods.base import sample_unlabelled_documents
from kpray.trials.data import build_training
from kpray.trials.inputs import ModelResolver

LABEL_COUNT, FOLD_COUNT = 50, 3


def main(corpus_name: str, method_name: str = DEFAULT_METHOD) -> None:
    corpus = load_corpus(CATALOG[corpus_name], SubsampleConfig(pool_size=1500, dev_size=200, test_size=0))
    method, (options, decoding) = METHODS[method_name], parse_method_settings(method_name, {})
    picks, hardware = random.Random(1).sample(corpus.pool, LABEL_COUNT), Hardware.detect(gpu_fraction=1)
    unlabelled = sample_unlabelled_documents(corpus.pool, method.spec.reads_pool)
    used_keys = type(options).model_fields.keys() - options.get_unused_keys({"k": LABEL_COUNT})
    training = build_training(options, used_keys, ModelResolver(), picks=picks, unlabelled=unlabelled)
    model, folds = method.spec.export(method.fit(training, hardware), decoding), split_into_folds(picks, FOLD_COUNT)
    start_time = time.process_time()
    conversion, _ = prepare_conversion(method, model, training, decoding, folds, Student(), hardware)
    _, scores = conversion.build_classifier(conversion.compare_scores(corpus.dev))
    print(corpus_name, method_name, scores, f"{time.process_time() - start_time:.0f} CPU-seconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
