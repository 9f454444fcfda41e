//! Commands that come from CI files, and the list of those left out.

use super::{WORKFLOW_PATH, detect_commands};

const WORKFLOW: &str = r#"
on: [push]
jobs:
  test:
    steps:
      - uses: actions/checkout@v6
      - uses: crate-ci/typos@v1
      - run: |
          echo "testing on ${{ matrix.os }}"
          (cd tools && ./check-licenses.sh)
          cargo test --all-features
          cargo +nightly clippy
          cargo clippy ${{ matrix.flags }}
          cargo clippy --all-targets \
            -- -D warnings
          cargo fmt
      - run: cargo deny check
        working-directory: ./policy
      - {run: cargo audit, continue-on-error: true}
  deploy:
    steps: [{run: ./upload.sh}]
"#;

#[test]
fn portable_ci_commands_become_gates_and_the_rest_are_listed() {
    let detection = detect_commands(&[
        ("Cargo.toml", ""),
        (WORKFLOW_PATH, WORKFLOW),
        (
            ".github/workflows/tag.yml",
            "on: {push: {tags: [v1]}}\njobs: {a: {steps: [run: cargo doc]}}",
        ),
        (".gitlab-ci.yml", "browser:\n  script: [./e2e.sh, cargo build]\n"),
    ]);
    let expected_gates = [
        "cargo: cargo test --workspace --all-features",
        "cargo-clippy: cargo clippy --all-targets -- -D warnings",
    ];
    assert_eq!(detection.gates, expected_gates);
    let lines = detection.output.lines().skip_while(|line| !line.starts_with("left out")).skip(1);
    let omitted: Vec<_> = lines.map(str::trim).take_while(|line| !line.is_empty()).collect();
    let expected = [
        ".gitlab-ci.yml:",
        "./e2e.sh",
        ".github/workflows/ci.yml:",
        "cd tools && ./check-licenses.sh",
        "cargo fmt",
        "cd policy && cargo deny check",
        "uses crate-ci/typos",
    ];
    assert_eq!(omitted, expected);
}
