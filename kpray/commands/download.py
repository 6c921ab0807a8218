"""`kpray download`: fetch everything that later commands need, for a machine without a network."""

import logging
import tempfile
from pathlib import Path

from kpray.commands.plan import Plan
from kpray.corpora.downloads import CatalogEntry
from kpray.methods import DEFAULT_METHOD, METHODS
from kpray.settings import UsesEmbedder
from kpray.sweep.spec import SweepSource, SweepSpec
from kpray.trials.inputs import ModelResolver

logger = logging.getLogger(__name__)


def download_inputs(sweep: SweepSource | None) -> list[dict[str, str]]:
    """Download the corpora and models of `sweep`, and the default models, into the caches.

    `analyze`, `pick`, `train` and `extract` use the default models, whatever a sweep names.

    Returns:
        The `kind` and `name` of each catalog corpus and each model, and each model's `revision`.
    """
    rows, models, defaults = [], {}, ModelResolver()
    if sweep is not None:
        with tempfile.TemporaryDirectory() as empty_output:
            plan = Plan(SweepSpec.read(sweep), Path(empty_output), download=True)
        models = plan.inputs.models
        configs = [trial.config for trial in plan.trials]
        for name in dict.fromkeys(name for item in configs for name in (item.data.target, item.data.test, item.source)):
            if name and isinstance(plan.sweep.corpora[name], CatalogEntry):
                rows.append({"kind": "corpus", "name": name})
        if samplers := {config.settings["sampler"] for config in configs if config.generator}:
            logger.warning(f"The sampler {', '.join(sorted(samplers))} needs its LLM server for uncached replies.")
    options = METHODS[DEFAULT_METHOD].spec.options_class()
    defaults.get_models(options, type(options).model_fields)
    defaults.get_embedder(UsesEmbedder())
    for name, model in (defaults.models | models).items():
        assert model
        rows.append({"kind": "model", "name": name, "revision": model.revision})
    return rows
