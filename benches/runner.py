#!/usr/bin/env python3
"""Measures the runner's overhead, compared with bare git and ralphy. Linux only.

    benches/runner.py [speed] [scale] [idle] [path]     the parts named, or all

SHIPCTL names the binary (default: target/release/shipctl). RALPHY names ralphy's, which
`npm install ralphy-cli@4.7.2` puts in node_modules/ralphy-cli/dist; without it, ralphy is left out.
Every agent is a shell script, and every run is checked to have landed all of its units.
"""

import json
import os
import random
import re
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

BINARY = str(Path(os.environ.get("SHIPCTL", "target/release/shipctl")).resolve())
RALPHY = os.environ.get("RALPHY") and str(Path(os.environ["RALPHY"]).resolve())
RUN_COUNT = int(os.environ.get("RUNS", 11))
FILE_COUNT = 100
COMMIT = "git add unit-* && git commit -qm work"

AGENT = """
if [ "$SHIPCTL_ROLE" = review ]; then
    {review}
    echo '{{"verdict": "approve", "summary": "Fine.", "findings": []}}' >"$SHIPCTL_RESULT"
else
    {before}
    echo "$SHIPCTL_UNIT" >"unit-$SHIPCTL_UNIT.txt"
    {coding}
    echo '{{"title": "Add a part", "handoff": {{}}}}' >"$SHIPCTL_RESULT"
fi
"""

# ralphy runs whatever is called `claude`, and lands only what that commits.
RALPHY_AGENT = f"""#!/bin/sh
echo $$ >unit-$$.txt
{COMMIT}
echo '{{"type": "result", "result": "Done.", "usage": {{"input_tokens": 1, "output_tokens": 1}}}}'
"""

BARE_GIT = f"""
for n in $(seq "$1"); do
    git worktree add -q -b u$n ../u$n
    (cd ../u$n && echo $n >unit-$n.txt && {COMMIT})
    git merge -q --squash u$n && git commit -qm "Add a part"
    git worktree remove ../u$n
done
"""


class Repo:
    """A new repository, with its own home directory and no inherited settings."""

    def __init__(self):
        self.temp_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temp_directory.name)
        self.path = self.root / "repo"
        for directory in ["repo/src", "home", "bin"]:
            (self.root / directory).mkdir(parents=True)
        (self.root / "bin/git").symlink_to(shutil.which("git"))
        self.env = {"PATH": f"{self.root}/bin:/usr/bin:/bin", "HOME": str(self.root / "home")}
        for n in range(FILE_COUNT):
            (self.path / f"src/file{n}.txt").write_text(f"line {n}\n" * 50)
        self.run_git("init", "-qb", "main")
        self.run_git("config", "user.name", "Dev")
        self.run_git("config", "user.email", "dev@example.com")

    def run_git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.path, env=self.env, text=True)

    def start_command(self, command, files):
        for name, text in files.items():
            (self.path / name).write_text(text)
        self.run_git("add", "-A")
        self.run_git("commit", "-qm", "Start")
        self.start_time = time.perf_counter()
        with open(self.root / "output", "w") as output:
            self.process = subprocess.Popen(
                command, cwd=self.path, env=self.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        return self

    def wait_for_completion(self, units):
        """Waits for the command, checks that `units` units landed, and returns the elapsed seconds."""
        code = self.process.wait()
        seconds = time.perf_counter() - self.start_time
        landed = self.run_git("log", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "main").count("unit-")
        if code or landed != units:
            sys.exit(f"exit {code} with {landed} of {units} units:\n{(self.root / 'output').read_text()}")
        return seconds

    def measure_peak_memory(self):
        """Samples the peak resident size of the command's process until it exits. The non-private part is mapped executables."""
        peaks = Counter()
        pidfd = os.pidfd_open(self.process.pid)
        while not select.select([pidfd], [], [], 0.05)[0]:
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            peaks |= Counter({name: int(kib) for name, kib in re.findall(r"(VmHWM|RssAnon):\s*(\d+)", status)})
        os.close(pidfd)
        return f"{peaks['VmHWM'] / 1024:.0f} MiB ({peaks['RssAnon'] / 1024:.0f} private)"


def start_shipctl(dependencies, jobs=1, coding=":", review=":", gate=None, before=":"):
    """`dependencies` has, for each unit, the numbers of the units that it depends on."""
    repo = Repo()
    (repo.root / "agent.sh").write_text(AGENT.format(before=before, coding=coding, review=review))
    config = {"agent": "script", "agents": {"script": {"command": ["sh", str(repo.root / "agent.sh")]}},
              "merge": "runner", "jobs": jobs, "gates": {"test": gate} if gate else {}}
    plan = "# Parts\n" + "".join(
        f"\n### U{n}. Part {n}\n- **Goal**: It works.\n"
        f"- **Dependencies**: {', '.join(f'U{number}' for number in dependency_numbers) or 'None'}\n"
        for n, dependency_numbers in enumerate(dependencies, 1))
    return repo.start_command([BINARY, "run", "parts.md", "--json"], {".shipctl.yml": json.dumps(config), "parts.md": plan})


def start_ralphy(units):
    repo = Repo()
    (repo.root / "bin/claude").write_text(RALPHY_AGENT)
    (repo.root / "bin/claude").chmod(0o755)
    plan = "".join(f"- [ ] Part {n}\n" for n in range(units))
    command = [RALPHY, "--prd", "parts.md", "--no-browser", "--parallel", "--max-parallel", "1"]
    return repo.start_command(command, {"parts.md": plan})


def start_bare_git(units):
    return Repo().start_command(["sh", "-ec", BARE_GIT, "bare", str(units)], {})


def build_chain(units):
    return [[n] if n else [] for n in range(units)]


def print_table(*rows):
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def benchmark_speed(units=10):
    runners = {
        "bare git": lambda: start_bare_git(units),
        "ralphy, no review": lambda: start_ralphy(units),
        "shipctl, with review": lambda: start_shipctl(build_chain(units)),
        "shipctl, with review, and an agent that commits": lambda: start_shipctl(build_chain(units), coding=COMMIT),
        "shipctl, with review and a gate": lambda: start_shipctl(build_chain(units), gate="true"),
    }
    if not RALPHY:
        del runners["ralphy, no review"]
    # Deleted files slow down the next run, so the order is shuffled in each round.
    order = random.Random(1)
    rounds = [{name: runners[name]().wait_for_completion(units) for name in order.sample(list(runners), len(runners))}
              for _ in range(RUN_COUNT)]
    median = {name: statistics.median(times[name] for times in rounds) for name in runners}
    print_table([f"{units} units, one at a time", "Per unit", "Over bare git", "Peak memory"],
          *([name, f"{seconds / units * 1000:.0f} ms", f"{seconds / median['bare git']:.1f}×",
             "" if name == "bare git" else runners[name]().measure_peak_memory()]
            for name, seconds in median.items()))


def benchmark_scale():
    rows = []
    for units, runs in [(10, RUN_COUNT), (500, 1)]:
        times = []
        for _ in range(runs):
            # Each unit replaces the last one's file, so that the repository keeps its size.
            repo = start_shipctl(build_chain(units), before="rm -f unit-*")
            memory = repo.measure_peak_memory()
            times.append(repo.wait_for_completion(units))
        rows.append([units, f"{statistics.median(times) / units * 1000:.0f} ms", memory])
    print_table(["Units in a chain", "Per unit", "Peak memory"], *rows)


def benchmark_idle(children=3, seconds=10):
    repo = start_shipctl([[]] * children, jobs=children, coding=f"sleep {seconds + 4}")

    def read_cpu_times_ms():
        supervisor_pids = subprocess.check_output(["pgrep", "-f", f"shipctl supervise {repo.path}"], text=True).split()
        assert len(supervisor_pids) == children, supervisor_pids
        threads = (thread for pid in [repo.process.pid, *supervisor_pids] for thread in Path(f"/proc/{pid}/task").iterdir())
        return {thread: int((thread / "schedstat").read_text().split()[0]) / 1e6 for thread in threads}

    time.sleep(2)
    before = read_cpu_times_ms()
    time.sleep(seconds)
    cpu_time_ms = sum(ms - before.get(thread, 0) for thread, ms in read_cpu_times_ms().items())
    repo.wait_for_completion(children)
    print_table([f"{children} children at work for {seconds} s", "CPU"], ["The runner and its supervisors", f"{cpu_time_ms:.1f} ms"])


def benchmark_path(coding=4, gate=0.25, review=1):
    plans = {
        "A chain of 3": build_chain(3),
        "A diamond: 1, then 3, then 1": [[], [1], [1], [1], [2, 3, 4]],
        "A chain of 3 beside 4 free units": [[], [], [], [], [], [5], [6]],
    }
    rows = []
    for name, dependencies in plans.items():
        depth = []
        for dependency_numbers in dependencies:
            depth.append(1 + max((depth[number - 1] for number in dependency_numbers), default=0))
        critical_path_seconds = max(depth) * (coding + gate + review)
        repo = start_shipctl(dependencies, 3, f"sleep {coding}", f"sleep {review}", f"sleep {gate}")
        seconds = repo.wait_for_completion(len(dependencies))
        lines = (repo.root / "output").read_text().splitlines()
        events = [json.loads(line) for line in lines if line.startswith("{")]
        gates = Counter(event["unit"] for event in events if event.get("event") == "gates")
        rows.append([name, f"{critical_path_seconds:.2f} s", f"{seconds:.2f} s", f"+{seconds / critical_path_seconds - 1:.1%}", max(gates.values())])
    print_table([f"3 jobs; coding {coding} s, gate {gate} s, review {review} s", "Critical path", "Run", "Over",
           "Most gate runs of a unit"], *rows)


if __name__ == "__main__":
    parts = {"speed": benchmark_speed, "scale": benchmark_scale, "idle": benchmark_idle, "path": benchmark_path}
    for name in sys.argv[1:] or parts:
        parts[name]()
