"""Experiment trackers: TensorBoard, MLflow and W&B.

`runs` converts stored results to the numbers and settings that are logged. `process` sends them to a `worker` process
per tracker, which is the only one that imports the tracker's client. A client therefore cannot block the driver, nor
capture its console output or command line.
"""

from kpray.callbacks.trackers.callback import Trackers
from kpray.callbacks.trackers.clients import TRACKER_NAMES

__all__ = ["TRACKER_NAMES", "Trackers"]
