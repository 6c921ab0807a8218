"""Methods train on labelled documents and predict spans. None of them depends on Ray.

To add a built-in method, write a module in this package that satisfies `kpray.methods.base.Method`, and add its name
to one of the tuples below. The module's name is the method's name with underscores instead of hyphens.
"""

from importlib import import_module
from typing import cast

from kpray.methods.base import Method

_RANKING_METHODS = ("span-ranker", "span-zero-shot", "blend", "ranker")
_SAMPLING_PAPER_METHODS = ("finetune", "zero-shot", "full-finetune", "patternrank", "manner")
_TYPED_METHODS = ("tagger", "proto", "nnshot", "structshot", "container", "maml-protonet", "span-match", "span-tagger")

METHODS = {
    name: cast(Method, import_module(f"{__name__}.{name.replace('-', '_')}"))
    for name in (*_RANKING_METHODS, *_SAMPLING_PAPER_METHODS, *_TYPED_METHODS)
}
DEFAULT_METHOD = "span-ranker"
EXPORTABLE_METHODS = {name: method for name, method in METHODS.items() if method.spec.supports_export}
