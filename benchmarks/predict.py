"""A fine-tuned MiniLM in kpray and in the default Transformers pipeline, with the same weights, on cooking questions.

python -m benchmarks.predict
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

import kpray
from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import get_variant_options
from kpray.process import tune_allocators
from kpray.settings import DEFAULT_EMBEDDER


def create_default_pipeline(directory: Path):
    labels = dict(enumerate(["O", "B-KEY", "I-KEY"]))
    options = {"id2label": labels, "dtype": torch.float32, **get_variant_options(str(directory))}
    model = AutoModelForTokenClassification.from_pretrained(directory, **options)
    model.classifier.load_state_dict(load_file(directory / "head.safetensors"))
    tokenizer = AutoTokenizer.from_pretrained(directory)
    return pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy="first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1000)
    corpus = load_corpus(
        CATALOG["stackexchange-cooking"], SubsampleConfig(pool_size=10, test_size=parser.parse_args().documents)
    )
    tune_allocators()
    texts = [document.text for document in corpus.test]
    with tempfile.TemporaryDirectory() as temporary:
        rows = (json.dumps({"text": document.text, "keyphrases": document.phrases}) for document in corpus.pool)
        (labelled := Path(temporary, "labelled.jsonl")).write_text("\n".join(rows))
        settings = {"model": DEFAULT_EMBEDDER, "threshold": "argmax", "mark_repeats": False}
        kpray.train(labelled, model := Path(temporary, "model"), method="finetune", settings=settings, folds=0)
        predictions, statistics = {}, Hardware.detect(1).describe()
        for name, predict in {
            "kpray": kpray.load(model).predict,
            "pipeline": create_default_pipeline(model / "tagger"),
        }.items():
            start = time.perf_counter()
            predictions[name] = predict(texts)
            statistics[f"{name}_s"] = round(time.perf_counter() - start, 1)
    kpray_spans = {
        (index, span["start"], span["end"]) for index, row in enumerate(predictions["kpray"]) for span in row["spans"]
    }
    pipeline_spans = {
        (index, span["start"], span["end"]) for index, row in enumerate(predictions["pipeline"]) for span in row
    }
    print(
        json.dumps(
            statistics | {"same_spans": round(len(kpray_spans & pipeline_spans) / len(kpray_spans | pipeline_spans), 3)}
        )
    )


if __name__ == "__main__":
    main()
