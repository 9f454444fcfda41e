#!/usr/bin/env python3
"""Lands one harmless unit in each given project, with a scripted agent and otherwise default settings.

Each checkout is cloned into a temporary directory, and is never changed. Prints the gates, the outcome and
the time of each project. Exits 1 if a unit did not land. Run it as an ordinary user.

SHIPCTL names the binary (default: target/release/shipctl).
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BINARY = str(Path(os.environ.get("SHIPCTL", "target/release/shipctl")).resolve())
UNIT_FILE = "benchmark-note.txt"
PLAN = f"# Benchmark\n\n### U1. Add a note\n\n- **Goal**: `{UNIT_FILE}` exists.\n- **Dependencies**: None\n"
RESULTS = {
    "review": {"verdict": "approve", "summary": "Adds one text file.", "findings": [], "guard": []},
    "coding": {"title": "docs: add a note", "description": "Adds one text file.", "handoff": {}, "dispositions": []},
}
# The script is an argument, so that the agent needs no sandbox grant.
AGENT_SCRIPT = f"""cat >/dev/null
if [ "$SHIPCTL_ROLE" = review ]; then echo '{json.dumps(RESULTS["review"])}'
else echo note >{UNIT_FILE}; echo '{json.dumps(RESULTS["coding"])}'; fi >"$SHIPCTL_RESULT"
"""


@dataclass
class ProjectResult:
    has_landed: bool
    outcome: str
    seconds: float
    detected_commands: str
    output: str


def run_command(directory: Path, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    return subprocess.run(arguments, cwd=directory, check=check, text=True, errors="replace",
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def prepare_clone(checkout: Path, clone: Path) -> str:
    """Clones `checkout` without a remote, and configures the agent. Returns what `init` detects."""
    run_command(clone.parent, "git", "clone", "--quiet", "--no-hardlinks", str(checkout.resolve()), str(clone))
    run_command(clone, "git", "checkout", "--quiet", "-B", "benchmark-base")
    run_command(clone, "git", "remote", "remove", "origin")
    run_command(clone, "git", "config", "user.name", "Benchmark")
    run_command(clone, "git", "config", "user.email", "benchmark@example.com")
    init_output = run_command(clone, BINARY, "init", "--yes").stdout
    run_command(clone, "git", "clean", "--quiet", "--force", "-x")
    config = {"agent": "scripted", "agents": {"scripted": {"command": ["sh", "-c", AGENT_SCRIPT]}}}
    # Neither file is committed, because the project's formatter would check it.
    (clone / ".shipctl.yml").write_text(json.dumps(config))
    (clone / "benchmark-plan.md").write_text(PLAN)
    lines = init_output.split("\n\n")[0].splitlines()
    return "\n".join(line for line in lines if not line.startswith(("agent", "forge")))


def run_project(checkout: Path, timeout_seconds: float) -> ProjectResult:
    with tempfile.TemporaryDirectory(prefix="shipctl-project-") as temporary_directory:
        clone = Path(temporary_directory, "project")
        try:
            detected_commands = prepare_clone(checkout, clone)
        except subprocess.CalledProcessError as error:
            return ProjectResult(False, f"not prepared: {error.stdout.strip()}", 0, "", error.stdout)
        start_time = time.monotonic()
        with subprocess.Popen([BINARY, "run", "benchmark-plan.md", "--merge", "runner"], cwd=clone, text=True, errors="replace",
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            try:
                output, _ = process.communicate(timeout=timeout_seconds)
                failure = f"exit {process.returncode}"
            except subprocess.TimeoutExpired:
                run_command(clone, BINARY, "stop", check=False)
                process.terminate()
                output, _ = process.communicate()
                failure = "timed out"
        seconds = time.monotonic() - start_time
        has_landed = run_command(clone, "git", "cat-file", "-e", f"benchmark-base:{UNIT_FILE}", check=False).returncode == 0
        if not has_landed:
            output += run_command(clone, BINARY, "log", "U1", "--full", check=False).stdout
        run_command(clone, BINARY, "clean", check=False)
        return ProjectResult(has_landed, "landed" if has_landed else failure, seconds, detected_commands, output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT", help="a git checkout or git directory")
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS", help="for each project (default: 1800)")
    parser.add_argument("--verbose", action="store_true", help="also print the output of runs that landed")
    options = parser.parse_args()
    landed_count = 0
    for checkout in options.checkouts:
        result = run_project(checkout, options.timeout)
        landed_count += result.has_landed
        print(f"== {checkout}: {result.outcome} in {result.seconds:.1f} s\n{result.detected_commands}", flush=True)
        for line in result.output.splitlines():
            if options.verbose or not result.has_landed or "left out" in line:
                print(f"  | {line}", flush=True)
    print(f"{landed_count} of {len(options.checkouts)} projects landed")
    return int(landed_count < len(options.checkouts))


if __name__ == "__main__":
    sys.exit(main())
