"""The choice of a cluster through `--address` and RAY_ADDRESS."""

import socket

import pytest
import ray

from kpray.distributed import ray_compat, session
from kpray.distributed.cluster import connect_to_cluster
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError


@pytest.fixture(autouse=True)
def ignore_shared_ray(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)


def test_a_dashboard_url_in_ray_address_is_refused_with_the_alternatives(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    with pytest.raises(InputError, match=r"RAY_ADDRESS.*--address local"), connect_to_cluster(ResourceConfig()):
        pass


def test_an_address_without_a_head_fails_at_the_timeout_and_takes_precedence_over_ray_address(monkeypatch):
    monkeypatch.setattr(session, "CONNECT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setenv("RAY_ADDRESS", "ray://unused")
    with socket.socket() as reserved, ray_compat.bind_to_loopback():
        reserved.bind(("127.0.0.1", 0))  # It does not listen, so connections are refused.
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"at '{address}'.*refused"), connect_to_cluster(ResourceConfig(address)):
            pass
