#!/usr/bin/env python3
"""Times `shipctl guard` beside `git diff`, tampercheck and discipline.

    benches/guard.py CHECKOUT...

Each checkout is checked over its last 1, 50 and 1,000 first-parent commits. SHIPCTL names the binary
(default target/release/shipctl). A peer that is not on PATH is left out. With no checkout, it times
synthetic changes in which thousands of tests move or are renamed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SHIPCTL = os.path.abspath(os.environ.get("SHIPCTL", "target/release/shipctl"))
TEST_GATES = {"assertion-reduction", "ignored-tests", "deletion-rationale"}
MAX_RUNS, MAX_SECONDS = 9, 3


def measure_min_millis(command: list[str], directory: str) -> float | None:
    """Returns the minimum run time in milliseconds, or None if `command` exits with an error."""
    times: list[float] = []
    while len(times) < MAX_RUNS and sum(times) < MAX_SECONDS:
        start = time.perf_counter()
        process = subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
        if process.returncode not in (0, 1):
            return None
    return min(times) * 1000


def capture_stdout(directory: str, *command: str) -> str:
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def build_peer_commands(directory: str, base: str) -> dict[str, list[str]]:
    commands: dict[str, list[str]] = {}
    if shutil.which("tampercheck"):
        commands["tampercheck"] = ["tampercheck", "--from", base, "--to", "HEAD"]
    if shutil.which("discipline"):
        gates = set(re.findall(r"^([a-z-]+) +\S+ +on ", capture_stdout(directory, "discipline", "gates"), re.M))
        commands["discipline"] = ["discipline", "check", "--base", base, "--disable", ",".join(gates - TEST_GATES)]
    return commands


def compare_with_peers(checkouts: list[str]) -> None:
    print("| Project | Commits | git diff | shipctl | tampercheck | discipline | Share of the fastest peer |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for directory in checkouts:
        for commit_count in (1, 50, 1000):
            history = capture_stdout(directory, "git", "rev-list", "--first-parent", f"-{commit_count + 1}", "HEAD").split()
            base = history[-1]
            diff_millis = measure_min_millis(["git", "diff", base, "HEAD"], directory)
            guard_millis = measure_min_millis([SHIPCTL, "guard", f"{base}..HEAD"], directory)
            peer_commands = build_peer_commands(directory, base)
            peer_millis = {name: measure_min_millis(command, directory) for name, command in peer_commands.items()}
            times = [diff_millis, guard_millis, peer_millis.get("tampercheck"), peer_millis.get("discipline")]
            min_peer_millis = min(filter(None, peer_millis.values()), default=None)
            cells = [f"{millis:.0f} ms" if millis else "none" for millis in times]
            cells.append(f"{guard_millis / min_peer_millis:.2f}" if guard_millis and min_peer_millis else "none")
            print(f"| {Path(directory).resolve().name} | {len(history) - 1} | {' | '.join(cells)} |", flush=True)


def measure_scaling() -> None:
    for test_count in (1_000, 10_000, 100_000):
        for change, verb in (("moved", "adds"), ("moved and renamed", "sums")):
            with tempfile.TemporaryDirectory() as directory:
                capture_stdout(directory, "git", "init", "-q")
                commit_tests(directory, test_count, "adds", lambda index: f"test_old_{index // 100}.py")
                commit_tests(directory, test_count, verb, lambda index: f"test_new_{index % (test_count // 100)}.py")
                elapsed_millis = measure_min_millis([SHIPCTL, "guard", "HEAD~1..HEAD"], directory)
                print(f"{test_count} tests {change}: {elapsed_millis:.0f} ms", flush=True)


def commit_tests(directory: str, test_count: int, verb: str, get_file_name: Callable[[int], str]) -> None:
    files: dict[str, list[str]] = {}
    for index in range(test_count):
        files.setdefault(get_file_name(index), []).append(f"def test_{verb}_{index}():\n    assert add({index}, 1) == {index + 1}\n")
    for old_file in Path(directory).glob("*.py"):
        old_file.unlink()
    for name, tests in files.items():
        Path(directory, name).write_text("\n".join(tests))
    capture_stdout(directory, "git", "add", "-A")
    capture_stdout(directory, "git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "-qm", verb)


if __name__ == "__main__":
    compare_with_peers(sys.argv[1:]) if sys.argv[1:] else measure_scaling()
