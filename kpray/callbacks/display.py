"""Displays of a run's progress: a bar in a terminal, an updating output in a notebook, and lines in a log."""

import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta

from rich import progress
from rich.console import Console, RenderableType
from rich.text import Text

from kpray.storage.run_progress import RunningTrial

MIN_LOG_INTERVAL_SECONDS, MAX_LOG_INTERVAL_SECONDS = 5, 60


def format_duration(seconds: float) -> str:
    """Return `seconds` as H:MM:SS."""
    return str(timedelta(seconds=int(seconds)))


def format_running_trial(trial: RunningTrial) -> str:
    """Return one line with the trial's short ID, elapsed time, step, loss and name."""
    step = "" if trial["loss"] is None else f"step {trial['step']}/{trial['step_count']}, loss {trial['loss']:.4g}"
    return "  ".join(filter(None, [trial["id"][:8], format_duration(trial["seconds"]), step, trial["name"]]))


class Display:
    """The base class of displays, which shows only what is printed to `console`."""

    def __init__(self, console: Console) -> None:
        self.console = console

    def update(self, status: str, completed_fraction: float | None, running: Sequence[RunningTrial]) -> None:
        """Show the `status` line and the `running` trials."""

    def close(self) -> None:
        """Remove what is transient."""


class LogDisplay(Display):
    """Prints each new status, and each running trial at its first step and then at growing intervals."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._status = ""
        self._next_seconds: dict[str, float] = {}  # By trial ID, the elapsed time at which it is printed again.

    def update(self, status: str, completed_fraction: float | None, running: Sequence[RunningTrial]) -> None:
        if (status_without_eta := status.partition(", ETA")[0]) != self._status:
            self._status = status_without_eta
            self.console.print(status)
        for trial in running:
            first_seconds = MIN_LOG_INTERVAL_SECONDS if trial["loss"] is None else 0
            if (seconds := trial["seconds"]) >= self._next_seconds.get(trial["id"], first_seconds):
                interval = min(max(seconds / 2, MIN_LOG_INTERVAL_SECONDS), MAX_LOG_INTERVAL_SECONDS)
                self._next_seconds[trial["id"]] = seconds + interval
                self.console.print(f"  {format_running_trial(trial)}")


class _Bar(progress.Progress):
    lines: Sequence[str] = ()

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield from (Text(f"  {line}", no_wrap=True, overflow="ellipsis") for line in self.lines)


class TerminalDisplay(Display):
    """Shows a bar, and below it as many running trials as fit."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        description = progress.TextColumn("{task.description}", markup=False)
        columns = (progress.SpinnerColumn(), progress.TimeElapsedColumn(), progress.BarColumn(20), description)
        self._bar = _Bar(*columns, console=console, transient=True, refresh_per_second=2)
        self._task_id = self._bar.add_task("", total=None)
        self._bar.start()

    def update(self, status: str, completed_fraction: float | None, running: Sequence[RunningTrial]) -> None:
        total = None if completed_fraction is None else 1
        self._bar.update(self._task_id, description=status, total=total, completed=completed_fraction)
        max_count = max(self.console.height - 4, 1)
        remainder = [f"and {len(running) - max_count} more"] if len(running) > max_count else []
        self._bar.lines = [*map(format_running_trial, running[:max_count]), *remainder]

    def close(self) -> None:
        self._bar.stop()


class NotebookDisplay(Display):
    """Updates one plain-text output of a Jupyter cell. Rich's live display would need ipywidgets."""

    def __init__(self, console: Console) -> None:
        from IPython.display import display

        super().__init__(console)
        self._handle = display({"text/plain": ""}, raw=True, display_id=True)
        self._lines = [""]

    def update(self, status: str, completed_fraction: float | None, running: Sequence[RunningTrial]) -> None:
        if (lines := [status, *map(format_running_trial, running)]) != self._lines:
            self._lines = lines
            self._handle.update({"text/plain": "\n  ".join(lines)}, raw=True)

    def close(self) -> None:
        self.update(self._lines[0], None, [])


def create_display(quiet: bool) -> Display:
    """Return the display that suits stderr."""
    console = Console(
        file=sys.stderr, quiet=quiet, markup=False, highlight=False, emoji=False, force_jupyter=False, soft_wrap=True
    )
    if quiet:
        return Display(console)
    if Console().is_jupyter:
        return NotebookDisplay(console)
    return TerminalDisplay(console) if console.is_interactive else LogDisplay(console)
