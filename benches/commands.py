#!/usr/bin/env python3
"""Times the commands that read the ledger, on a typical run and on a large one.

The typical ledger is a real run of 12 units, each with a finding and a fix. The large one is made of
copies of its rows: 1,000 units with 1,000 events each.

SHIPCTL names the binary (default: target/release/shipctl).
"""

import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = str(Path(os.environ.get("SHIPCTL", "target/release/shipctl")).resolve())
AGENT = Path(__file__).resolve().parent.parent / "tests/it/support/agent.sh"
COMMANDS = ["--help", "plan show plan.md", "status", "status --json", "status U2", "log U2", "log", "report"]
TYPICAL_UNIT_COUNT, LARGE_UNIT_COUNT, EVENTS_PER_UNIT = 12, 1000, 1000


def format_plan(unit_count: int) -> str:
    unit = "\n### U{0}. Build part {0}\n- **Goal**: Part {0} works.\n- **Dependencies**: {1}\n"
    return "# Parts\n" + "".join(unit.format(number, f"U{number // 2}" if number > 1 else "None") for number in range(1, unit_count + 1))


def run_typical_plan(script_directory: Path) -> None:
    finding = {"severity": "major", "file": "src/part.rs", "line": 7, "message": "The limit is off by one. " * 6}
    for number in range(1, TYPICAL_UNIT_COUNT + 1):
        (script_directory / f"U{number}-review.1.sh").write_text(f"findings='{json.dumps(finding)}'")
        (script_directory / f"U{number}-review.2.sh").write_text(":")
        (script_directory / f"U{number}-fix.1.sh").write_text(f"seq 200; touch fixed-{number}")
    Path("plan.md").write_text(format_plan(TYPICAL_UNIT_COUNT))
    Path(".shipctl.yml").write_text(json.dumps({
        "agent": "scripted", "agents": {"scripted": {"command": ["sh", str(AGENT), str(script_directory)]}},
        "merge": "runner", "gates": {"test": "true"}, "sandbox": {"write": [str(script_directory)]}}))
    subprocess.run("git init -qb main && git config user.name Dev && git config user.email dev@example.com"
                   " && git add -A && git commit -qm start", shell=True, check=True)
    subprocess.run([BINARY, "run", "plan.md"], check=True, capture_output=True)


def enlarge_ledger() -> None:
    Path("plan.md").write_text(format_plan(LARGE_UNIT_COUNT))
    db = sqlite3.connect(".git/shipctl/ledger.db")
    name, summary = db.execute("SELECT id, summary FROM plans").fetchone()
    unit, = db.execute("SELECT record FROM units WHERE id = 'U2'").fetchone()
    events = [record for record, in db.execute("SELECT record FROM events WHERE unit = 'U2' ORDER BY seq")]
    unit_events = list(itertools.islice(itertools.cycle(events[:-1]), EVENTS_PER_UNIT - 1)) + events[-1:]
    summary, ids = json.loads(summary), [f"U{number}" for number in range(1, LARGE_UNIT_COUNT + 1)]
    summary["units"] = [{**summary["units"][1], "id": id, "depends_on": ids[index // 2:index][:1]} for index, id in enumerate(ids)]
    start = int(time.time() * 1000) - LARGE_UNIT_COUNT * EVENTS_PER_UNIT * 100
    # Four units run at once, so their events are interleaved.
    rows = ((id, record) for index in range(0, LARGE_UNIT_COUNT, 4) for record in unit_events for id in ids[index:index + 4])
    with db:
        db.execute("UPDATE plans SET summary = ?", [json.dumps(summary)])
        db.execute("DELETE FROM units")
        db.execute("DELETE FROM events")
        db.executemany("INSERT INTO units VALUES (?, ?, ?)", ((name, id, unit.replace('"U2"', f'"{id}"')) for id in ids))
        db.executemany("INSERT INTO events (plan, unit, timestamp_ms, record) VALUES (?, ?, ?, ?)",
                       ((name, id, start + number * 100, record) for number, (id, record) in enumerate(rows)))
    db.close()


def measure_command(command: str) -> tuple[str, str]:
    """Returns the median time of 3 to 21 runs of `command`, and the peak memory."""
    times, peak = [], 0
    while len(times) < 3 or (len(times) < 21 and sum(times) < 2):
        started_at = time.perf_counter()
        child = subprocess.Popen([BINARY, *command.split()], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        times.append(time.perf_counter() - started_at)
        assert status == 0, command
        peak = max(peak, usage.ru_maxrss)
    return f"{statistics.median(times) * 1000:,.1f} ms", f"{peak / 1024:.0f} MiB"


with tempfile.TemporaryDirectory() as temp_directory:
    script_directory, repo = Path(temp_directory, "scripts"), Path(temp_directory, "repo")
    script_directory.mkdir()
    repo.mkdir()
    os.environ.update(HOME=temp_directory, XDG_STATE_HOME=f"{temp_directory}/state", GIT_CONFIG_NOSYSTEM="1")
    os.chdir(repo)
    run_typical_plan(script_directory)
    typical = [measure_command(command)[0] for command in COMMANDS]
    enlarge_ledger()
    print(f"| Command | {TYPICAL_UNIT_COUNT} units | {LARGE_UNIT_COUNT:,} units, {LARGE_UNIT_COUNT * EVENTS_PER_UNIT:,} events | Peak memory there, at most |\n|---|--:|--:|--:|")
    for command, typical_time in zip(COMMANDS, typical):
        print(f"| `{command}` | {typical_time} | {' | '.join(measure_command(command))} |", flush=True)
    print(f"\nThe large report is {next(Path('.git/shipctl').glob('*.html')).stat().st_size / 1e6:.1f} MB.")
