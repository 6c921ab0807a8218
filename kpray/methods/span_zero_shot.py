"""The default method with no target labels, as in `kpray extract`."""

from kpray.methods import span_ranker
from kpray.methods.base import MethodSpec

fit, predict = span_ranker.fit, span_ranker.predict

spec = MethodSpec(
    version=span_ranker.spec.version,
    learns_from="nothing",
    options_class=span_ranker.Options,
    predicts_types=False,
    reads_pool=True,
    estimate_cost=lambda options, k, has_source: 0,
    build_notes=span_ranker.spec.build_notes,
)
