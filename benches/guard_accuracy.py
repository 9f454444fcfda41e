#!/usr/bin/env python3
"""Measures how often `shipctl guard` reports findings on real history, and its recall on mutations.

    benches/guard_accuracy.py REPOSITORY...

It checks each repository's last 300 commits. Then, in a scratch clone, it removes and skips tests
that it picks at random from the real test files. Tests are found here by patterns and indentation,
independently of the guard's parser. SHIPCTL names the binary (default target/release/shipctl).
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SHIPCTL = os.path.abspath(os.environ.get("SHIPCTL", "target/release/shipctl"))
COMMIT_COUNT, MUTATION_COUNT = 300, 60

# One element of `commits` in the output of `shipctl guard --each --format json`.
CommitReport = dict[str, Any]

# A test file's path, the line that opens a test, and that line when the test is skipped.
LANGUAGES = [
    (r"\.(test|spec)\.[jt]sx?$|^test/[^/]*\.js$", r"^( *)(it|test)(\(['\"].*\{)$", r"\1\2.skip\3"),
    (r"(^|/)test_\w+\.py$", r"^( {0,4})((async )?def test_.*:)$", r"\1@pytest.mark.skip\n\1\2"),
    (r"\.rs$", r"^( *)(#\[(tokio::)?test\])$", r"\1\2\n\1#[ignore]"),
    (r"_test\.go$", r"^()(func Test\w+\(t \*testing\.T\) \{)$", r"\2\n\tt.Skip()"),
    (r"/test/.*Test\.(java|kt)$", r"^( *)(@Test)$", r"\1\2\n\1@Disabled"),
    (r"Test(s|er)\.cs$", r"^(\s*)\[Fact\]$", r'\1[Fact(Skip = "later")]'),
    (r"(_spec|_test|/spec_\w+)\.rb$", r"^( *)(it ['\"].* do)$", r"\1\2\n\1  skip"),
    (r"Test\.php$", r"^( *)(public function test\w+\(\).*)$", r"\1\2\n\1{ $this->markTestSkipped(); }\n\1function old()"),
]


def run_git(directory: str, *args: str, stdin: bytes | None = None) -> str:
    return subprocess.run(["git", *args], cwd=directory, input=stdin, check=True, capture_output=True).stdout.decode(errors="replace")


def check_each_commit(directory: str, revision_range: str) -> list[CommitReport]:
    process = subprocess.run([SHIPCTL, "guard", "--each", revision_range, "--format", "json"], cwd=directory, capture_output=True)
    assert process.returncode in (0, 1), process.stderr.decode()
    return json.loads(process.stdout)["commits"]


def has_finding(commit: CommitReport, finding_class: str) -> bool:
    return any(finding["class"] == finding_class and not finding["allowed_by"] for finding in commit["lines"])


def check_history(directory: str) -> list[CommitReport]:
    first_parents = run_git(directory, "rev-list", "--first-parent", f"-{COMMIT_COUNT + 1}", "HEAD").split()
    return check_each_commit(directory, f"{first_parents[-1]}..HEAD")[-COMMIT_COUNT:]


def find_test_end(lines: list[str], start: int, indent: int, is_python: bool) -> int:
    for index in range(start + 1, len(lines)):
        text, depth = lines[index].strip(), len(lines[index]) - len(lines[index].lstrip())
        if is_python and text and depth <= indent:
            return index
        if depth == indent and re.match(r"\}|end$", text):
            return index + 1
    return len(lines)


def generate_mutations(directory: str) -> Iterator[tuple[str, str, str]]:
    """Yields a path, its text, and that text with one test skipped or removed."""
    rng = random.Random(1)
    paths = [path for path in run_git(directory, "ls-tree", "-r", "--name-only", "HEAD").splitlines() if "fixtures/" not in path]
    files = [(path, *rest) for path in paths for pattern, *rest in LANGUAGES if re.search(pattern, path)]
    mutation_count = 0
    for path, header_pattern, skipped in rng.sample(files * 4, len(files) * 4):
        text = run_git(directory, "show", f"HEAD:{path}").replace("\r\n", "\n")
        lines = text.split("\n")
        starts = [index for index, line in enumerate(lines) if re.match(header_pattern, line)]
        if not starts:
            continue
        start = first = rng.choice(starts)
        indent = len(re.match(header_pattern, lines[start])[1])
        end = find_test_end(lines, start, indent, path.endswith(".py"))
        while lines[first - 1].strip():
            first -= 1
        test, preceding_text = "\n".join(lines[first:end]), "\n".join(lines[:first])
        is_disabled = re.search(r"ignore|Ignore|Disabled|[sS]kip|xfail|pending", test)
        is_in_string = preceding_text.count("`") % 2 and path.endswith(("ts", "js")) or preceding_text.count('"""') % 2 or test.count('"""') % 2
        outer = [line for line in lines[:start] if re.match(r"(async )?def |class ", line)]
        is_in_function = path.endswith(".py") and indent and outer and not outer[-1].startswith("class")
        if is_disabled or is_in_string or is_in_function or not all(line.strip()[0] in "@#[/*" for line in lines[first:start]):
            continue
        yield path, text, "\n".join(lines[:start] + [re.sub(header_pattern, skipped, lines[start])] + lines[start + 1:])
        yield path, text, "\n".join(lines[:first] + lines[end:])
        mutation_count += 2
        if mutation_count >= MUTATION_COUNT:
            return


def check_mutations(directory: str) -> list[tuple[str, bool]]:
    """Returns each mutation's path, and whether the guard reported a `removed` finding for it."""
    mutations = list(generate_mutations(directory))
    stream = f"reset refs/heads/mutations\nfrom {run_git(directory, 'rev-parse', 'HEAD')}"
    for path, *texts in mutations:
        for text in texts:
            stream += f"commit refs/heads/mutations\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\nM 100644 inline {path}\ndata {len(text.encode())}\n{text}\n"
    run_git(directory, "fast-import", "--quiet", stdin=stream.encode())
    commits = check_each_commit(directory, "HEAD..mutations")[1::2]
    return [(path, has_finding(commit, "removed")) for (path, *_), commit in zip(mutations, commits)]


def main() -> None:
    print("| Project | Commits | With a removed finding | With a check finding | Mutations detected |\n|---|--:|--:|--:|--:|")
    for source in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            run_git(".", "clone", "-q", "--shared", "--no-checkout", source, directory)
            commits, results = check_history(directory), check_mutations(directory)
        removed, check = (sum(has_finding(commit, finding_class) for commit in commits) for finding_class in ("removed", "check"))
        detected = sum(detected for _, detected in results)
        print(f"| {Path(source).resolve().name} | {len(commits)} | {removed} | {check} | {detected} of {len(results)} |", flush=True)
        for path in (path for path, detected in results if not detected):
            print(f"undetected mutation in {path}", file=sys.stderr)


if __name__ == "__main__":
    main()
