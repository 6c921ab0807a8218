"""`kpray extract`: keyphrases without labels, from the default method's pretrained scorer."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kpray.commands.predict import PredictionRequest, PredictionResult, PredictionRunner
from kpray.commands.train import parse_method_settings
from kpray.corpora.loading import read_unlabelled_pool
from kpray.extractor.serialization import save_model
from kpray.methods import DEFAULT_METHOD, METHODS
from kpray.methods.base import sample_unlabelled_documents
from kpray.trials.data import build_training
from kpray.trials.inputs import ModelResolver

logger = logging.getLogger(__name__)


def extract_keyphrases(request: PredictionRequest, settings: Mapping[str, Any]) -> PredictionResult:
    """Fit the default method to no labels, with the corpus as its pool, and predict each row's keyphrases.

    Args:
        request: The corpus, the output and the cut-off.
        settings: The method's training and decoding settings.
    """
    method = METHODS[DEFAULT_METHOD]
    options, decoding = parse_method_settings(DEFAULT_METHOD, settings)
    runner = PredictionRunner(request)
    pool, _ = read_unlabelled_pool(request.corpus, request.read_options)
    unlabelled = sample_unlabelled_documents(pool, method.spec.reads_pool)
    used_keys = type(options).model_fields.keys() - options.get_unused_keys({"k": 0})
    training = build_training(options, used_keys, ModelResolver(), unlabelled=unlabelled)
    logger.info(f"Computing phrase statistics from {len(unlabelled):,} texts")
    model = method.spec.export(method.fit(training, request.detect_hardware()), decoding)
    if runner.is_local:
        return runner.run_locally(model)
    with tempfile.TemporaryDirectory(prefix="kpray-") as temp_directory:
        save_model(model, model_directory := Path(temp_directory, "model"), {"method": DEFAULT_METHOD})
        del model  # This frees its memory for the workers.
        return runner.run_on_ray(model_directory)
