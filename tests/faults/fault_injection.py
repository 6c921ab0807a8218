"""A fine-tuning plug-in that first runs `fault.py`, if a test has written one beside it or in the home directory."""

import runpy
from dataclasses import replace
from pathlib import Path

from kpray.methods import finetune

METRICS = finetune.spec.metrics
Options = finetune.Options


def fit(training, hardware):
    for directory in (Path(__file__).parent, Path.home()):
        if (directory / "fault.py").exists():
            runpy.run_path(str(directory / "fault.py"), {"seed": training.options.model_seed, "hardware": hardware})
    return finetune.fit(training, hardware)


def predict(fitted, evaluation):
    return finetune.predict(fitted, replace(evaluation, decoding=finetune.Decoding.from_config({})))
