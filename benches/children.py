#!/usr/bin/env python3
"""Measures what it costs to start a child.

    benches/children.py workspace                          a first child in a repository of 50,000 files
    benches/children.py local                              each child of a plan, on this machine
    .ci/remote ssh -- benches/children.py ssh              the same over ssh, and 30 children at once
    .ci/remote kubernetes -- benches/children.py kubernetes

SHIPCTL names the binary (default: target/release/shipctl). Give it to .ci/remote too, for the image.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from runner import BINARY, Repo, print_table

SERVICE_DIRECTORY = Path(os.environ.get("SHIPCTL_TEST_SERVICE", "."))
AGENT_SCRIPT = """
if [ "$SHIPCTL_ROLE" = review ]; then
    echo '{"verdict": "approve", "summary": "Fine.", "findings": []}'
else
    : >"unit-$SHIPCTL_UNIT.txt"
    echo '{"title": "Add a part", "handoff": {}}'
fi >"$SHIPCTL_RESULT"
"""


def build_executor_config(kind: str, slots: int) -> dict[str, object] | str:
    if kind == "ssh":
        return {"ssh": {"hosts": {"remote": slots}, "program": BINARY, "options": ["-F", str(SERVICE_DIRECTORY / "config")]}}
    if kind == "kubernetes":
        return {"kubernetes": {"image": "localhost/child:1", "pull_policy": "Never", "pod": {"hostNetwork": True}}}
    return "local"


def run_plan(repo: Repo, kind: str, units: int, jobs: int = 1, coding: str = "") -> tuple[float, dict[str, list[float]]]:
    """Returns the run's duration, and each child's from admission to result, by role. All are in seconds."""
    repo.env["KUBECONFIG"] = str(SERVICE_DIRECTORY / "user")
    config = {"agent": "script", "agents": {"script": {"command": ["sh", "agent.sh"]}},
              "merge": "runner", "jobs": jobs, "gates": {}, "executor": build_executor_config(kind, jobs)}
    plan = "# Parts\n" + "".join(f"\n### U{n}. Part {n}\n- **Dependencies**: None\n" for n in range(1, units + 1))
    files = {".shipctl.yml": json.dumps(config), "parts.md": plan, "agent.sh": coding + AGENT_SCRIPT}
    seconds = repo.start_command([BINARY, "run", "parts.md", "--json"], files).wait_for_completion(units)
    current_states, durations = {}, {"coding": [], "review": []}
    for line in (repo.root / "output").read_text().splitlines():
        event = json.loads(line) if line.startswith("{") else {}
        if "state" not in event:
            continue
        timestamp = datetime.fromisoformat(event["at"]).timestamp()
        role, state_start = current_states.get(event["unit"], (None, None))
        if role in durations:
            durations[role].append(timestamp - state_start)
        current_states[event["unit"]] = event["state"].get("name"), timestamp
    assert len(durations["coding"]) == units, "each unit has one coding child"
    return seconds, durations


def benchmark_startup(kind: str) -> None:
    _, durations = run_plan(Repo(), kind, 10)
    print_table([f"{kind}: an instant child, from admission to result", "Median of 10"],
          *([role, f"{statistics.median(times) * 1000:.0f} ms"] for role, times in durations.items()))


def benchmark_concurrency(kind: str) -> None:
    seconds, durations = run_plan(Repo(), kind, 30, jobs=30, coding='[ "$SHIPCTL_ROLE" = review ] || sleep 10')
    print_table([f"{kind}: 30 children of 10 s at once", "Time"],
          ["the slowest coding child", f"{max(durations['coding']):.1f} s"],
          ["all 30 reviewed and merged", f"{seconds:.1f} s"])


def benchmark_workspace(files: int = 50_000) -> None:
    rows = {"`git worktree add`": [], "coding child: a new workspace, and saving it": [], "review child: reusing it": []}
    for _ in range(3):
        repo = Repo()
        for n in range(files):
            directory = repo.path / f"part{n // 2500}/module{n // 25}"
            directory.mkdir(parents=True, exist_ok=True)
            (directory / f"file{n}.txt").write_text(f"line {n}\n" * 100)
        repo.run_git("add", "-A")
        repo.run_git("-c", "gc.auto=0", "commit", "-qm", "Files")
        repo.run_git("gc", "-q")
        subprocess.run("sync")
        start_time = time.perf_counter()
        repo.run_git("worktree", "add", "-q", "../linked")
        worktree_seconds = time.perf_counter() - start_time
        subprocess.run("sync")
        _, durations = run_plan(repo, "local", 1)
        for times, seconds in zip(rows.values(), [worktree_seconds, *durations["coding"], *durations["review"]]):
            times.append(seconds)
    print_table([f"{files:,} files", "Median of 3"], *([name, f"{statistics.median(times):.2f} s"] for name, times in rows.items()))


if __name__ == "__main__":
    for benchmark in sys.argv[1:] or ["workspace", "local"]:
        benchmark_workspace() if benchmark == "workspace" else benchmark_startup(benchmark)
        if benchmark == "ssh":
            benchmark_concurrency(benchmark)
