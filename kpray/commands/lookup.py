"""The `list` command: the names that a sweep file or a command can use."""

from kpray.corpora.catalog import CATALOG
from kpray.methods import METHODS
from kpray.sampling import SAMPLERS
from kpray.sweep.spec import list_builtin_sweeps


def list_components() -> list[dict[str, str]]:
    """Return the `kind`, `name` and one-line `description` of each built-in sampler, method, corpus and sweep."""
    descriptions_by_kind = {
        "sampler": {name: sampler.description for name, sampler in SAMPLERS.items()},
        "method": {name: method.__doc__ or "" for name, method in METHODS.items()},
        "corpus": {name: entry.description for name, entry in CATALOG.items()},
        "sweep": {name: path.read_text("utf-8").removeprefix("# ") for name, path in list_builtin_sweeps().items()},
    }
    return [
        {"kind": kind, "name": name, "description": description.partition("\n")[0].removesuffix(".")}
        for kind, descriptions in descriptions_by_kind.items()
        for name, description in descriptions.items()
    ]
