"""What the benchmarks share. Each is an executable beside this file, run by `./dev bench NAME`.

A benchmark finds the binary in $BELAY, its peers on PATH, and a control plane in $KUBECONFIG.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]

BELAY = os.environ.get("BELAY", "belay")


def isolate(directory: Path) -> None:
    """Works in an empty directory, with none of the user's plugins and an empty cache."""
    os.chdir(directory)
    os.environ.pop("BELAY_PLUGIN_DIR", None)
    os.environ["XDG_DATA_HOME"] = str(directory / "data")
    os.environ["BELAY_CACHE_DIR"] = str(directory / "cache")


def run(command: Command, cwd: Path | None = None) -> str:
    """Returns the command's output. A failure ends the benchmark."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"error: {' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def median_seconds(commands: Mapping[str, Command], rounds: int) -> dict[str, float]:
    """Runs each command once to warm up, then all in turn, so that noise hits them alike."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            started = time.perf_counter()
            run(command)
            samples[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def report(what: str, seconds: float, target: float | None = None) -> bool:
    """Prints one figure, and returns whether it is under its target."""
    met = target is None or seconds < target
    verdict = (
        "" if target is None else f"  target {target * 1e3:g} ms: {'met' if met else 'MISSED'}"
    )
    print(f"{what:<56}{seconds * 1e3:>10.3f} ms{verdict}", flush=True)
    return met


def judge(what: str, ratio: float, goal: float, met: bool) -> bool:
    print(f"{what}: {ratio:.2f} times, goal {goal:g}: {'met' if met else 'MISSED'}", flush=True)
    return met
