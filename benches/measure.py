"""Runs a command, and measures its time and peak memory."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

RELEASE_BINARY = Path(__file__).parent.parent / "target/release/formwork"


@dataclass
class Run:
    seconds: float
    megabytes: float
    stopped: bool


def run(
    command: Sequence[object],
    output: Path | None,
    limit: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> Run:
    """Stops the command and its children after `limit` seconds. Status 1 only means that some document failed."""
    with open(output or os.devnull, "wb") as results, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=results,
            stderr=errors,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )
        timer = threading.Timer(limit or threading.TIMEOUT_MAX, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stopped = limit is not None and seconds >= limit
        if not stopped and (process.returncode not in (0, 1) or (output and output.stat().st_size == 0)):
            errors.seek(0)
            raise SystemExit(f"{command[0]} failed: {errors.read().decode()}")
    return Run(seconds, usage.ru_maxrss / 1024, stopped)


def write_rows(path: Path, rows: Iterable[object]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def task_arguments(task: Path, with_examples: bool = True) -> list[object]:
    examples = task / "examples.jsonl"
    return [
        "--schema",
        task / "schema.json",
        *(["--examples", examples] if with_examples and examples.exists() else []),
    ]
