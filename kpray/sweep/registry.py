"""The samplers, methods and settings that one sweep can name: the built-in ones, and those of its plug-ins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from kpray.methods import METHODS
from kpray.methods.base import Method
from kpray.plugins.adapters import PluginMethod, PluginSampler
from kpray.plugins.loading import Plugin, load_plugin, validate_plugin_keys
from kpray.plugins.source import PluginSource
from kpray.sampling import SAMPLERS
from kpray.sampling.base import Sampler
from kpray.settings import Settings
from kpray.sweep.yaml_document import YamlDocument
from kpray.trials.config import DataSettings, EpisodeSettings, FewShotSettings

CORE_SETTINGS: tuple[type[Settings], ...] = (DataSettings, FewShotSettings, EpisodeSettings)
# Keys of blocks, table columns and trial configs that are not settings.
RESERVED_KEYS = {"zip", "search", "type", "id", "status", "learns_from", "has_type_splits", "takes_source"}


@dataclass(frozen=True)
class Registry:
    """The built-in samplers and methods, extended by `plugins`."""

    plugins: Mapping[str, Plugin] = field(default_factory=dict)

    @cached_property
    def samplers(self) -> dict[str, Sampler]:
        """All samplers, by name."""
        return SAMPLERS | {name: plugin for name, plugin in self.plugins.items() if isinstance(plugin, PluginSampler)}

    @cached_property
    def methods(self) -> dict[str, Method]:
        """All methods, by name."""
        return METHODS | {name: plugin for name, plugin in self.plugins.items() if isinstance(plugin, PluginMethod)}

    @cached_property
    def fields(self) -> dict[str, list[FieldInfo]]:
        """Every declaration of each key that a grid block can set."""
        fields: dict[str, list[FieldInfo]] = {}
        for settings_class in (*CORE_SETTINGS, *self._list_sampler_settings(), *self._list_method_settings()):
            for key, declaration in settings_class.model_fields.items():
                fields.setdefault(key, []).append(declaration)
        return fields

    @cached_property
    def method_keys(self) -> set[str]:
        """The keys that any method declares."""
        return set[str]().union(*(settings_class.model_fields for settings_class in self._list_method_settings()))

    def get_reserved_keys(self, plugin: Plugin) -> set[str]:
        """Return the keys that `plugin` may not declare, because another part of its trials could read them.

        Two methods may share a key, and so may two samplers, since no trial has both.
        """
        is_sampler = isinstance(plugin, PluginSampler)
        other_settings = self._list_method_settings() if is_sampler else self._list_sampler_settings()
        keys = RESERVED_KEYS.union(*(group.model_fields for group in (*CORE_SETTINGS, *other_settings)))
        return keys - {"embedder", "embedder_prefix"} - ({"data_seed"} if is_sampler else set())

    def _list_sampler_settings(self) -> list[type[Settings]]:
        return [sampler.options_class for sampler in self.samplers.values()]

    def _list_method_settings(self) -> list[type[Settings]]:
        specs = [method.spec for method in self.methods.values()]
        return [settings_class for spec in specs for settings_class in (spec.options_class, spec.decoding_class)]


def parse_plugin_paths(file: YamlDocument, raw_plugins: Any) -> dict[str, Path]:
    """Validate the `plugins` section of `file` and return its paths by name, without opening them."""
    paths = {}
    for name, path in file.parse_mapping(["plugins"], raw_plugins or {}).items():
        if name in SAMPLERS or name in METHODS:
            raise file.build_error(["plugins", name], f"'{name}' is built in; give the plug-in another name")
        if not re.fullmatch(r"[^\W\d][\w.+-]*", name):
            raise file.build_error(["plugins", name], f"'{name}' is invalid: start with a letter, and use no spaces")
        if not (isinstance(path, str) and path):
            raise file.build_error(["plugins", name], f"{name}: expected the path of a Python file")
        paths[name] = file.path.parent / Path(path).expanduser()
    return paths


def load_registry(file: YamlDocument, paths: Mapping[str, Path]) -> Registry:
    """Import and validate the plug-ins at `paths`, which `file` names."""
    plugins = {}
    for name, path in paths.items():
        with file.add_error_location("plugins", name):
            source = PluginSource.read(path)
        plugins[name] = load_plugin(source)
    registry = Registry(plugins)
    for plugin in plugins.values():
        validate_plugin_keys(plugin.source, registry.get_reserved_keys(plugin))
    return registry
