"""Episodic evaluation beside a plain loop that encodes each episode in fp32. Both run frozen NNShot on FEW-TK.

python -m benchmarks.episodes --split inter --ways 5 3
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.engine import measure_device_seconds
from kpray.corpora.catalog import CATALOG
from kpray.corpora.episodes.loading import EpisodeSpec, SplitSpec, load_episodes
from kpray.engine.hardware import Hardware
from kpray.methods import nnshot
from kpray.methods.base import Evaluation, Training
from kpray.methods.common.decoding import TagSet
from kpray.metrics.spans import compute_micro_scores
from kpray.models import find_model
from kpray.process import tune_allocators


@torch.inference_mode()
def predict_with_plain_loop(model, tokenizer, episodes):
    """Predict as Few-NERD's code does: one padded batch per support and query, and the nearest word of each class."""

    def encode_words(sentences):
        words = [list(sentence.words) for sentence in sentences]
        batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt").to(model.device)
        summed = sum(model(**batch, output_hidden_states=True).hidden_states[-4:])
        first_token_indices = [
            [batch.word_to_tokens(row, word).start for word in range(len(sentence_words))]
            for row, sentence_words in enumerate(words)
        ]
        return [rows[indices] for rows, indices in zip(summed, first_token_indices, strict=True)]

    spans = []
    for episode in episodes:
        tags, support = TagSet(episode.types, "io"), torch.cat(encode_words(episode.support))
        labels = torch.cat([torch.from_numpy(tags.encode_labels(sentence)) for sentence in episode.support])
        for rows in encode_words(episode.query):
            distances = torch.cdist(rows, support).cpu()
            by_class = [distances[:, labels == label].amin(1) for label in range(len(tags.names))]
            spans.append(tags.decode_labels(torch.stack(by_class, 1).argmin(1)))
    return spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--split", choices=["intra", "inter"], default="inter")
    parser.add_argument("--ways", type=int, nargs="+", default=[5])
    options = parser.parse_args()

    tune_allocators()
    hardware, model_files = Hardware.detect(1), find_model(options.model, Path(), download=True)
    model = AutoModel.from_pretrained(model_files.folder(), dtype=torch.float32).to(hardware.device)
    tokenizer = AutoTokenizer.from_pretrained(model_files.folder(), add_prefix_space=True)
    print(json.dumps(hardware.describe()))

    def compare_loops(ways):
        episodes = load_episodes(CATALOG["fewtk"], EpisodeSpec(SplitSpec(options.split, "test"), ways, 1, "released"))
        fitted = nnshot.fit(
            Training(nnshot.spec.options_class.from_config({"steps": 0}), model_files), hardware
        )  # nothing is encoded yet
        kpray_spans, plain_spans = [], []
        seconds = {
            "kpray_s": measure_device_seconds(
                lambda: kpray_spans.extend(nnshot.predict(fitted, Evaluation(None, episodes=episodes)).spans)
            ),
            "plain_s": measure_device_seconds(
                lambda: plain_spans.extend(predict_with_plain_loop(model, tokenizer, episodes))
            ),
        }
        gold = [query.spans for episode in episodes for query in episode.query]
        scores = {
            "kpray_f1": compute_micro_scores(gold, kpray_spans).f1,
            "plain_f1": compute_micro_scores(gold, plain_spans).f1,
        }
        return seconds | {"speed_up": seconds["plain_s"] / seconds["kpray_s"]} | scores

    for ways in options.ways:
        print(
            json.dumps({"ways": ways} | {name: round(value, 2) for name, value in compare_loops(ways).items()}),
            flush=True,
        )


if __name__ == "__main__":
    main()
