"""The fixed work on Ray Tune, the Transformers Trainer, sentence-transformers and seqeval, stock or tuned.

Stock keeps the libraries' defaults. Tuned adds reused actors, bf16, length grouping, length-sorted evaluation and
embeddings computed once. On a GPU, four trials share it.
Both get their documents already split and tagged, whereas the time of kpray includes that.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from ray import tune
from sentence_transformers import SentenceTransformer
from seqeval.metrics import f1_score
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import cosine_similarity
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

from kpray.distributed.session import start_local_ray

TAGS = ["O", "B-KEY", "I-KEY"]
ON_GPU = torch.cuda.is_available()
GPUS_PER_TRIAL = 0.25 if ON_GPU else 0


def embed_pool(pool, name, bf16):
    embedder = SentenceTransformer(name, model_kwargs={"dtype": torch.bfloat16} if bf16 else None)
    texts = [document["text"] for document in pool]
    return embedder.encode(texts, batch_size=256 if ON_GPU else 32, normalize_embeddings=True)


def sample_stratified(embeddings, k, seed):
    kmeans = KMeans(15, random_state=seed).fit(embeddings)
    ranking = np.argsort(-cosine_similarity(embeddings, kmeans.cluster_centers_).mean(1))
    queues = [list(ranking[kmeans.labels_[ranking] == cluster]) for cluster in range(15)]
    sizes, sample_counts, samples = np.bincount(kmeans.labels_), np.zeros(15), []
    for _ in range(k):
        cluster = np.argmax(sizes / (2 * sample_counts + 1))
        sample_counts[cluster] += 1
        samples.append(queues[cluster].pop(0))
    return samples


def encode_documents(documents, tokenizer):
    words = [document["words"] for document in documents]
    encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=256)
    rows = []
    for index, document in enumerate(documents):
        word_indices = encoded.word_ids(index)
        labels = [
            document["labels"][word] if word is not None and word != previous else -100
            for previous, word in zip([None, *word_indices], word_indices, strict=False)
        ]
        rows.append({"input_ids": encoded["input_ids"][index], "labels": labels})
    return rows


def build_stages(config, data, embeddings):
    k, pool, source = config["k"], data["pool"], data["source"]
    if config["sampler"] == "random":
        indices = np.random.default_rng(config["data_seed"]).permutation(len(pool))[:k]
    else:
        embeddings = embed_pool(pool, config["embedder"], bf16=False) if embeddings is None else embeddings
        indices = sample_stratified(embeddings, k, config["kmeans_seed"])
    samples = [pool[index] for index in indices]
    if not config["source"]:
        return [samples]
    sample = [source[index] for index in np.random.default_rng([config["data_seed"], 1]).permutation(len(source))]
    return [samples[: round(fraction * k)] + sample[: k - round(fraction * k)] for fraction in (0.2, 0.4, 0.6, 1)]


def run_trial(config, data, embeddings, tuned, bf16):
    config = config["trial"]
    tokenizer = AutoTokenizer.from_pretrained(config["model"], add_prefix_space=True)
    model = AutoModelForTokenClassification.from_pretrained(config["model"], num_labels=len(TAGS))
    # The same initial head as in kpray: after so few steps, it decides much of the test loss.
    set_seed(config["model_seed"])
    torch.nn.init.normal_(model.classifier.weight, std=0.02)
    steps = 0
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(
            directory,
            num_train_epochs=config["epochs"],
            per_device_train_batch_size=32,
            per_device_eval_batch_size=128 if ON_GPU else 8,
            learning_rate=1e-5,
            adam_epsilon=1e-6,
            warmup_steps=0.01,
            seed=config["model_seed"],
            save_strategy="no",
            use_cpu=not ON_GPU,
            bf16=bf16,
            **({"train_sampling_strategy": "group_by_length"} if tuned else {}),
        )
        for stage in build_stages(config, data, embeddings):
            trainer = Trainer(
                model, arguments, DataCollatorForTokenClassification(tokenizer), encode_documents(stage, tokenizer)
            )
            steps += trainer.train().global_step
        test = encode_documents(data["test"], tokenizer)
        if tuned:
            test.sort(key=lambda row: len(row["input_ids"]))
            arguments.train_sampling_strategy = "random"  # evaluation then keeps this order
        logits, labels, _ = trainer.predict(test)
    scored = labels != -100
    gold, predicted = (
        [[TAGS[label] for label in row[mask]] for row, mask in zip(rows, scored, strict=True)]
        for rows in (labels, logits.argmax(-1))
    )
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits[scored]), torch.tensor(labels[scored]))
    return {"f1": 100 * float(f1_score(gold, predicted)), "loss": loss.item(), "steps": steps}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the documents and the trials, as benchmarks.sweep writes them")
    parser.add_argument("results", type=Path)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    options = parser.parse_args()
    workload = json.loads(options.work.read_text())
    with (
        start_local_ray(),
        tempfile.TemporaryDirectory() as directory,
    ):  # kpray's start-up: on loopback, and a little quicker
        (embedder,) = {config["embedder"] for config in workload["trials"] if "embedder" in config}
        embeddings = embed_pool(workload["data"]["pool"], embedder, options.bf16) if options.tuned else None
        trainable = tune.with_parameters(
            run_trial, data=workload["data"], embeddings=embeddings, tuned=options.tuned, bf16=options.bf16
        )
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1, "gpu": GPUS_PER_TRIAL}),
            param_space={"trial": tune.grid_search(workload["trials"])},
            tune_config=tune.TuneConfig(reuse_actors=options.tuned),
            run_config=tune.RunConfig(storage_path=directory),
        ).fit()
        if results.errors:
            raise results.errors[0]
        scores = {json.dumps(result.config["trial"]): result.metrics for result in results}
        ordered = [scores[json.dumps(config)] for config in workload["trials"]]
    options.results.write_text(
        json.dumps([{key: metrics[key] for key in ("f1", "loss", "steps")} for metrics in ordered])
    )


if __name__ == "__main__":
    main()
