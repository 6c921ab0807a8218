"""StructShot: NNShot's scores, decoded by Viterbi with transitions counted on the training labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kpray.methods import nnshot
from kpray.methods.base import Evaluation, Prediction
from kpray.methods.common.settings import PositiveFloat, RecipeSettings
from kpray.methods.episodic.decoding import decode_viterbi

if TYPE_CHECKING:
    from kpray.methods.episodic.learner import MetricLearner


class Decoding(RecipeSettings):
    """`tau` is the exponent of the transition probabilities. A smaller value makes them more uniform."""

    tau: PositiveFloat = 0.32


def predict(fitted: "MetricLearner", evaluation: Evaluation) -> Prediction:
    """Decode the most probable label sequence of each query of `evaluation.episodes`."""
    episodes, tau = evaluation.episodes, evaluation.decoding.tau
    return Prediction.from_episodes(decode_viterbi(episodes, fitted.compute_logits(episodes), fitted.transitions, tau))


fit = nnshot.fit
spec = replace(nnshot.spec, decoding_class=Decoding, trained_as="nnshot")
