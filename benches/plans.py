#!/usr/bin/env python3
"""Times the plan commands on generated plans, or measures the contracts of real ones.

    benches/plans.py              timings, as a markdown table
    benches/plans.py DIRECTORY    contract lengths for each unit of the plans under DIRECTORY

SHIPCTL is the path of the binary (default: target/release/shipctl).
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

BINARY = str(Path(os.environ.get("SHIPCTL", "target/release/shipctl")).resolve())
RUN_COUNT = 7
STEP_TEXT = "  - Keep the `handler` small, and **reuse** the store: it already retries on failure.\n"
TRUNCATION_NOTICE = "were truncated"


def format_native_unit(number: int) -> str:
    dependencies = "None"
    if number > 2:
        dependencies = f"U{number - 1} (the store), U{number // 2}; can run in parallel with U{number + 1}"
    return (f"### U{number}. Build part {number}\n\n- **Goal**: Part {number} works.\n"
            f"- **Requirements**: R{number % 50}\n- **Dependencies**: {dependencies}\n"
            f"- **Files**: `src/part{number % 97}.rs`, `tests/part{number}.rs`\n"
            f"- **Approach**:\n{STEP_TEXT * 9}- **Test scenarios**: It works.\n\n")


def format_task(number: int) -> str:
    steps = STEP_TEXT.replace("  - ", "- [ ] ") * 10
    return f"### Task {number}: Build part {number}\n\n{steps}\n```sh\nmake test\n```\n\n"


def format_phase(number: int) -> str:
    checkboxes = "".join(
        f"- [ ] T{number}{index} [P] Keep the handler small and reuse the store in src/part{number}/file{index}.rs\n"
        for index in range(11))
    return f"## Phase {number}: User Story {number} - Part\n\n**Goal**: It works.\n\n{checkboxes}\n"


UNIT_FORMATTERS = {"native": format_native_unit, "tasks": format_task, "phases": format_phase}
PLAN_SIZES = [("native", 20), ("native", 200), ("native", 2000), ("native", 8000), ("tasks", 2000), ("phases", 2000)]


def run_shipctl(repository: Path, *args: str | Path) -> bytes:
    return subprocess.run([BINARY, *args], cwd=repository, check=True, capture_output=True).stdout


def list_unit_ids(repository: Path, plan: str | Path) -> list[str]:
    return [unit["id"] for unit in json.loads(run_shipctl(repository, "plan", "show", plan, "--json"))["units"]]


def measure_median_milliseconds(repository: Path, args: list[str]) -> float:
    durations = []
    for _ in range(RUN_COUNT):
        started_at = time.perf_counter()
        run_shipctl(repository, *args)
        durations.append(time.perf_counter() - started_at)
    return statistics.median(durations) * 1000


def print_timings(repository: Path) -> None:
    print("| Plan | Units | Size | `plan show --json` | `plan check` | `plan graph` | `contract` |")
    print("|---|---|---|---|---|---|---|")
    requirements = "".join(f"- R{number}. The service does thing {number}.\n" for number in range(50))
    for dialect, unit_count in PLAN_SIZES:
        units = "".join(map(UNIT_FORMATTERS[dialect], range(1, unit_count + 1)))
        text = f"# Big\n\nA summary.\n\n## Requirements\n\n{requirements}\n## Work\n\n{units}"
        (repository / "big.md").write_text(text)
        assert len(list_unit_ids(repository, "big.md")) == unit_count
        commands = [["plan", "show", "big.md", "--json"], ["plan", "check", "big.md"], ["plan", "graph", "big.md"],
                    ["contract", "big.md", f"U{unit_count}"]]
        cells = " | ".join(f"{measure_median_milliseconds(repository, args):.0f} ms" for args in commands)
        print(f"| {dialect} | {unit_count:,} | {len(text) / 1e6:.2f} MB | {cells} |", flush=True)


def print_contract_lengths(repository: Path, plans_directory: Path) -> None:
    contracts_by_directory: dict[str, list[str]] = defaultdict(list)
    for plan in sorted(plans_directory.glob("*/**/*.md")):
        if plan.name != "tasks.md" and any((parent / "tasks.md").exists() for parent in plan.parents):
            continue  # a spec or a design, not a plan
        for unit_id in list_unit_ids(repository, plan):
            contract = run_shipctl(repository, "contract", plan, unit_id).decode()
            contracts_by_directory[plan.relative_to(plans_directory).parts[0]].append(contract)
    print("| Directory | Units | Shortest | Median | Longest | Truncated |\n|---|---|---|---|---|---|")
    for directory, contracts in contracts_by_directory.items():
        lengths = [len(contract) for contract in contracts]
        truncated_count = sum(TRUNCATION_NOTICE in contract for contract in contracts)
        print(f"| {directory} | {len(contracts)} | {min(lengths):,} | {statistics.median_low(lengths):,} "
              f"| {max(lengths):,} | {truncated_count} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        repository = Path(temporary_directory)
        config = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgsign=false"]
        for args in ["init", "-q", "-b", "main"], [*config, "commit", "-q", "--allow-empty", "-m", "start"]:
            subprocess.run(["git", *args], cwd=repository, check=True)
        if sys.argv[1:]:
            print_contract_lengths(repository, Path(sys.argv[1]).resolve())
        else:
            print_timings(repository)


if __name__ == "__main__":
    main()
