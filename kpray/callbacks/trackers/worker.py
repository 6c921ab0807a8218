"""The process that runs one tracker's client: `python -m ...worker TRACKER SWEEP_NAME OUTPUT_DIRECTORY TIMEOUT`.

It reads a JSON `TrackedRun` per line from stdin, and replies to each with a line of JSON, which has either `error`, or
`is_new` and `destination`. SIGALRM ends it if a client's call exceeds the timeout, even if the driver no longer exists.
"""

import json
import os
import signal
import sys
from functools import cache
from pathlib import Path

from kpray.callbacks.trackers.clients import CLIENTS
from kpray.callbacks.trackers.runs import TrackedRun


def serve_requests(tracker_name: str, sweep_name: str, output_directory: str, timeout_seconds: str) -> None:
    """Log the runs on stdin until it is closed."""
    get_client = cache(lambda: CLIENTS[tracker_name](sweep_name, Path(output_directory)))
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Clients print to stdout.
        for line in sys.stdin:
            signal.alarm(int(timeout_seconds))
            try:
                client = get_client()
                reply = {"is_new": client.log_run(TrackedRun(**json.loads(line))), "destination": client.destination}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            signal.alarm(0)
            print(json.dumps(reply), file=replies, flush=True)
    signal.alarm(int(timeout_seconds))  # Clients have exit handlers.


if __name__ == "__main__":
    serve_requests(*sys.argv[1:])
