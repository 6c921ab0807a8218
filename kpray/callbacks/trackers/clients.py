"""An adapter for each tracker's client library. Only the worker process instantiates them."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar, Protocol
from urllib.parse import quote

from kpray.callbacks.trackers.runs import TrackedRun
from kpray.files import add_ignore_rules, compute_digest

MAX_DIRECTORY_NAME_BYTES = 200


class TrackerClient(Protocol):
    """Logs the runs of one sweep.

    Attributes:
        module_name: The module that must be installed.
        destination: Where the runs go, for messages. It includes no credentials.
    """

    module_name: ClassVar[str]
    destination: str

    def __init__(self, sweep_name: str, output_directory: Path) -> None: ...

    def log_run(self, run: TrackedRun) -> bool:
        """Log `run` unless the tracker has it already, and return whether it was new."""


class TensorBoardClient:
    """Writes a directory of events per run to `OUT/SWEEP/tensorboard`."""

    module_name: ClassVar[str] = "tensorboardX"

    def __init__(self, sweep_name: str, output_directory: Path) -> None:
        sys.modules["torch"] = None  # type: ignore[assignment]  # tensorboardX would spend seconds importing it.
        self._directory = _create_ignored_directory(output_directory / sweep_name / "tensorboard")
        self._logged_ids = {path.name.rpartition(".")[2] for path in self._directory.glob("*/*")}
        self.destination = str(self._directory)

    def log_run(self, run: TrackedRun) -> bool:
        from tensorboardX import SummaryWriter
        from tensorboardX.summary import hparams

        if (short_id := run.id[:12]) in self._logged_ids:
            return False
        name = re.sub(r"[^\w=,.+-]", "_", run.name).encode()[:MAX_DIRECTORY_NAME_BYTES].decode(errors="ignore")
        path = self._directory / f"{run.kind}s" / f"{name}.{short_id}"
        path.parent.mkdir(exist_ok=True)
        # The run is renamed into the log directory once it is complete.
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=self._directory.parent) as temporary:
            with SummaryWriter(str(partial_path := Path(temporary, "run"))) as writer:
                # Without the experiment summary, TensorBoard shows the settings and scores of all runs, not of one.
                _, *session_summaries = hparams(run.settings, {})
                for summary in session_summaries:
                    writer.file_writer.add_summary(summary)
                for key, step, value in _list_points(run):
                    writer.add_scalar(key, value, step)
            partial_path.rename(path)
        return True


class MlflowClient:
    """Logs to `MLFLOW_TRACKING_URI`, or else to `OUT/mlflow/mlflow.db`, in an experiment named after the sweep."""

    module_name: ClassVar[str] = "mlflow"

    def __init__(self, sweep_name: str, output_directory: Path) -> None:
        import mlflow

        if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
            uri = f"sqlite:///{quote(str(_create_ignored_directory(output_directory / 'mlflow')))}/mlflow.db"
        mlflow.set_tracking_uri(uri)
        experiment = mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or sweep_name)
        self._client, self._experiment_id, self._sweep_name = (
            mlflow.MlflowClient(),
            experiment.experiment_id,
            sweep_name,
        )
        self.destination = f"{re.sub(r'(?<=://)[^/]*@|[?].*', '', uri)}, experiment {experiment.name}"

    def log_run(self, run: TrackedRun) -> bool:
        from mlflow.entities import Metric, Param

        client = self._client
        for logged_run in client.search_runs([self._experiment_id], f"tags.kpray_id = '{run.id}'"):
            if logged_run.info.status == "FINISHED":
                return False
            client.delete_run(logged_run.info.run_id)  # Its logging was interrupted.
        tags = {"kpray_id": run.id, "kind": run.kind, "sweep": self._sweep_name}
        run_id = client.create_run(self._experiment_id, tags=tags, run_name=run.name[:250]).info.run_id
        timestamp = int(1000 * time.time())
        metrics = [Metric(key, value, timestamp, step) for key, step, value in _list_points(run)]
        client.log_batch(run_id, metrics, [Param(key, str(value)) for key, value in run.settings.items()])
        client.set_terminated(run_id)
        return True


class WandbClient:
    """Logs to the project `WANDB_PROJECT`, or else `kpray`, in a group named after the sweep."""

    module_name: ClassVar[str] = "wandb"

    def __init__(self, sweep_name: str, output_directory: Path) -> None:
        import wandb

        self._directory = _create_ignored_directory(output_directory / sweep_name / "wandb")
        # These turn off everything that W&B collects by itself, and the system monitor's cloud metadata requests.
        self._settings = wandb.Settings(
            console="off",
            disable_git=True,
            save_code=False,
            silent=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
        )
        defaults = wandb.setup(self._settings).settings
        self._project, self._sweep_name = defaults.project or "kpray", sweep_name
        is_online = defaults.mode in ("online", "shared", "run")
        self.destination = f"project {self._project}" if is_online else str(self._directory)
        # An offline run cannot be queried, so a marker file records each logged run.
        destination_id = compute_digest([defaults.mode, defaults.base_url, defaults.entity, self._project])
        self._marker_directory = self._directory / "logged" / destination_id
        self._marker_directory.mkdir(parents=True, exist_ok=True)

    def log_run(self, run: TrackedRun) -> bool:
        import wandb

        if (marker_path := self._marker_directory / run.id).exists():
            return False
        rows: dict[int, dict[str, float]] = {}
        for key, points in run.curves.items():
            for step, value in points:
                rows.setdefault(step, {})[key] = value
        with wandb.init(
            id=compute_digest([self._sweep_name, run.id]),
            resume="allow",  # Without its marker, a run is continued on the server, and not duplicated.
            project=self._project,
            group=self._sweep_name,
            job_type=run.kind,
            name=run.name,
            config=run.settings,
            dir=self._directory.parent,
            settings=self._settings,
        ) as wandb_run:
            for step in sorted(rows):
                wandb_run.log(rows[step], step=step)
            wandb_run.summary.update(run.scores)
        marker_path.touch()
        return True


CLIENTS: dict[str, type[TrackerClient]] = {
    "tensorboard": TensorBoardClient,
    "mlflow": MlflowClient,
    "wandb": WandbClient,
}
TRACKER_NAMES = tuple(CLIENTS)


def _list_points(run: TrackedRun) -> list[tuple[str, int, float]]:
    """Return the (key, step, value) of each point of the curves, and of each score at step 0."""
    points = [(key, step, value) for key, curve in run.curves.items() for step, value in curve]
    return points + [(key, 0, score) for key, score in run.scores.items()]


def _create_ignored_directory(path: Path) -> Path:
    add_ignore_rules(path / ".gitignore", "A tracker's files, which `kpray table --tracker` rebuilds.", ["*"])
    return path
