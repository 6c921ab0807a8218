"""The configuration of a cluster that `ray up` launched, which describes nodes that are not alive yet."""

import math
import os
import time
from typing import Any, Self

import ray
import yaml

from kpray.distributed.ray_compat import AUTOSCALER_CONFIG_PATH, HEAD_NODE_RESOURCE, KUBERAY_VARIABLE
from kpray.distributed.resources import NodeResources

JOIN_TIMEOUT_SECONDS = 900  # An on-premises node that has not joined this long after `ray up` is considered down.


class AutoscalerConfig:
    """A parsed cluster file. It is empty if `ray up` did not launch the cluster.

    Attributes:
        is_kuberay: Whether KubeRay manages the cluster. Its worker groups are not visible to a driver.
    """

    def __init__(self, config: dict[str, Any], age_seconds: float = 0, is_kuberay: bool = False) -> None:
        self._config, self._join_deadline = config, time.monotonic() + JOIN_TIMEOUT_SECONDS - age_seconds
        self.is_kuberay = is_kuberay

    @property
    def lists_workers(self) -> bool:
        """Whether the file states which workers the cluster can have."""
        return "available_node_types" in self._config

    @classmethod
    def from_head(cls) -> Self:
        """Read the configuration from the head node of the connected cluster."""
        task = ray.remote(num_cpus=0, resources={HEAD_NODE_RESOURCE: 0.001})(_read_config)
        return cls(*ray.get(task.remote()))

    def list_worker_nodes(self) -> list[NodeResources]:
        """Return every node that the autoscaler may start. On-premises nodes state no resources and are omitted."""
        max_workers, nodes = self._config.get("max_workers", 0), []
        for node_type in self._config.get("available_node_types", {}).values():
            if resources := node_type.get("resources"):
                node_count = min(node_type.get("max_workers", max_workers), max_workers)
                nodes += [NodeResources.from_dict({"memory": math.inf} | resources)] * node_count
        return nodes

    def count_pending_nodes(self, joined_count: int) -> int:
        """Return the number of on-premises nodes that may still join. `ray up` returns before its workers have."""
        worker_ips = self._config.get("provider", {}).get("worker_ips", ())
        worker_count = min(len(worker_ips), self._config.get("max_workers", len(worker_ips)))
        return max(1 + worker_count - joined_count, 0) if time.monotonic() < self._join_deadline else 0


def _read_config() -> tuple[dict[str, Any], float, bool]:
    """Return this node's cluster file, its age in seconds, and whether KubeRay started the node."""
    path, is_kuberay = AUTOSCALER_CONFIG_PATH.expanduser(), KUBERAY_VARIABLE in os.environ
    if not path.exists():
        return {}, 0, is_kuberay
    return yaml.safe_load(path.read_bytes()), time.time() - path.stat().st_mtime, is_kuberay
