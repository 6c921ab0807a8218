"""The fixtures that provide simulated machines."""

import os
import shutil
import sys

import pytest

from tests.cluster.machines import Lab


@pytest.fixture
def require_namespaces():
    if sys.platform != "linux" or os.geteuid() or not all(map(shutil.which, ("sshd", "rsync", "ip", "nsenter"))):
        pytest.skip("simulated machines need root on Linux, sshd, rsync and iproute2")


@pytest.fixture
def lab(tmp_path, require_namespaces):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
