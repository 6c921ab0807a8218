"""Samplers, which select the k documents to label from texts and embeddings. A sampler never sees labels.

One that needs a model gets only its scores, after a training on the documents that it has selected.

To add a built-in sampler, write a module like `random.py` and add it to `SAMPLERS`. `Sampler.from_module` lists what
the module defines.
"""

from kpray.sampling import (
    active,
    cluster,
    coverage,
    random,
    stratified,
    stratified_cosine,
    stratified_jaccard,
    stratified_llm,
)
from kpray.sampling.base import Sampler

SAMPLERS: dict[str, Sampler] = {
    "random": Sampler.from_module(random),
    "cluster": Sampler.from_module(cluster),
    "stratified": Sampler.from_module(stratified),
    "stratified-jaccard": Sampler.from_module(stratified_jaccard),
    "stratified-cosine": Sampler.from_module(stratified_cosine),
    "stratified-llm": Sampler.from_module(stratified_llm, generator=stratified_llm),
    "coverage": Sampler.from_module(coverage),
    "active": Sampler.from_module(active, needs_model=True),
}
