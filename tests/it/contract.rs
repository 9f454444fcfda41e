//! `shipctl contract`.

use crate::plan::get_example_path;
use crate::support::{CommandOutput, TestRepo};

const MAX_CHARS: usize = shipctl::contract::MAX_CONTRACT_CHARS;

fn run_contract(files: &[(&str, &str)], unit: &str) -> CommandOutput {
    let repo = TestRepo::new();
    repo.commit_files("start", files);
    repo.run_shipctl(&["contract", files[0].0, unit]).assert_exit_code(0)
}

fn run_contract_on_example(name: &str, unit: &str) -> CommandOutput {
    let repo = TestRepo::new();
    repo.commit_files("start", &[]);
    repo.run_shipctl(&["contract", &get_example_path(name), unit]).assert_exit_code(0)
}

#[test]
fn contract_has_fixed_headings_and_only_cited_rows() {
    let plan = std::fs::read_to_string(get_example_path("native.md")).unwrap();
    let files = [
        ("docs/limits.md", plan.as_str()),
        ("CLAUDE.md", "Be brief."),
        (".shipctl.yml", "gates: {test: npm test}"),
    ];
    let output = run_contract(&files, "u3")
        .assert_output_contains("(`docs/limits.md`). The work is on the branch `plan/limits/u3-refuse-requests-over-the-limit`, which sits on `main`")
        .assert_output_contains("It builds on U1 (Count requests), U2 (Read limits from settings).")
        .assert_output_contains("One noisy client")
        .assert_output_contains("One process only.")
        .assert_output_contains("Fixed windows")
        .assert_output_contains("- R3. A request over the limit")
        .assert_output_contains("Be brief.")
        .assert_output_contains("refuses a tree on which `npm test` fails");
    let headings: Vec<_> =
        output.stdout.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    let unit = "U3. Refuse requests over the limit";
    assert_eq!(
        headings,
        [
            "First instruction",
            "Unit",
            unit,
            "Plan context",
            "Spec rows",
            "Earlier deviations",
            "Agent rules",
            "Guards"
        ]
    );
    assert!(!output.stdout.contains("R1.") && !output.stdout.contains("The API guide"));
}

#[test]
fn related_documents_are_listed_and_quoted() {
    let output = run_contract_on_example("kiro/tasks.md", "U1")
        .assert_output_contains("kiro/requirements.md`: the requirements")
        .assert_output_contains("Readers asked")
        .assert_output_contains("- 1.2. IF no theme");
    assert!(!output.stdout.contains("space bar"));
    run_contract_on_example("openspec/tasks.md", "U2")
        .assert_output_contains("specs/sessions/spec.md`: changes to a spec")
        .assert_output_contains("stays open for ever");
    run_contract_on_example("spec-kit/tasks.md", "U2")
        .assert_output_contains("This is U3")
        .assert_output_contains("U2 cannot land alone")
        .assert_output_contains("T001 [P] Contract test")
        .assert_output_contains("names the current filters")
        .assert_output_contains("visible only to its owner");
}

#[test]
fn plan_overrides_origin_document() {
    let plan = "---\norigin: docs/idea.md\n---\n# P\n## Requirements\n- R1. Newer\n### U1. A\nRequirements: R1, R2\nDependencies: record 12 accepted\n";
    let output = run_contract(
        &[("docs/plans/p.md", plan), ("docs/idea.md", "- R1. Older\n- R2. Only here\n## Next\n")],
        "U1",
    );
    let output = output
        .assert_output_contains("R1. Newer")
        .assert_output_contains("R2. Only here")
        .assert_output_contains("ask before building.\n\n- record 12 accepted");
    assert!(
        !output.stdout.split("Rows that the unit cites").skip(1).any(|rows| rows.contains("Older"))
    );
}

#[test]
fn spec_items_include_proofs() {
    let spec = "## Behavior\n\n1. Sums commute.\n2. Differences do not.\n\n| Criterion | Proof |\n|-|-|\n| item 1 | `t.py::add` |\n| Order (item 2) | `::sub` |\n";
    let plan = "### U1. A\n- **Requirements**: `math.md` items 2 and 7; item 1 of `gone.md`\n";
    let output = run_contract(&[("p.md", plan), ("docs/specs/math.md", spec)], "U1")
        .assert_output_contains(
            "- Item 2: Differences do not.\n  - Proof of \"Order (item 2)\": `t.py::sub`",
        )
        .assert_output_contains("Item 7 is not in the spec yet")
        .assert_output_contains("`gone.md` is no spec on the base");
    assert!(!output.stdout.contains("Sums commute"));
}

#[test]
fn agent_rules_import_is_resolved() {
    run_contract(
        &[
            ("p.md", "### U1. A"),
            ("AGENTS.md", "@docs/rules.md\n"),
            ("docs/rules.md", "No globals."),
            ("CLAUDE.md", "Unread."),
        ],
        "U1",
    )
    .assert_output_contains("From `docs/rules.md`:\n\n````markdown\nNo globals.");
}

#[test]
fn context_is_truncated_first_and_spec_rows_last() {
    let repeat_line = |text: &str, count: usize| format!("{text}\n").repeat(count);
    let list_truncations = |summary, approach, rules, scenarios, item| {
        let plan = format!(
            "# P\n{}\n### U1. Big\n- **Goal**: Keep `s.md` item 1.\n- **Approach**:\n{}- **Test scenarios**:\n{}- **Verification**: The end.\n",
            repeat_line("Résumé line.", summary),
            repeat_line("  - an approach", approach),
            repeat_line("  - a scenario.", scenarios),
        );
        let (spec, rules) = (
            format!("1. {}", repeat_line("An item line.", item)),
            repeat_line("A rule line.", rules),
        );
        let output =
            run_contract(&[("p.md", &plan), ("specs/s.md", &spec), ("AGENTS.md", &rules)], "U1");
        let text = output
            .assert_output_contains("Keep `s.md` item 1.")
            .assert_output_contains("The end.")
            .stdout;
        assert!(
            (MAX_CHARS - 4_000..=MAX_CHARS).contains(&text.chars().count()),
            "{}",
            text.chars().count()
        );
        let notes =
            text.split_once("Read the rest at:\n\n").unwrap().1.split_once("\n\n").unwrap().0;
        notes.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(list_truncations(100, 20_000, 500, 500, 500), ["- The unit's Approach: `p.md:103`"]);
    assert_eq!(list_truncations(20_000, 10, 500, 500, 500), ["- Summary: `p.md`"]);
    assert_eq!(list_truncations(10, 10, 5_000, 500, 500), ["- Agent rules: `AGENTS.md`"]);
    assert_eq!(list_truncations(10, 10, 10, 5_000, 2_000), ["- The middle of the unit: `p.md:13`"]);
    assert_eq!(
        list_truncations(9_000, 9_000, 9_000, 9_000, 9_000).last().unwrap(),
        "- Spec rows: the files that the unit names"
    );
}

#[test]
fn unknown_unit_error_lists_valid_ids() {
    let repo = TestRepo::new();
    repo.commit_files("start", &[("p.md", "### U1. A\n### U2. B\n")]);
    repo.run_shipctl(&["contract", "p.md", "U3"])
        .assert_exit_code(2)
        .assert_output_contains("p.md has no unit U3")
        .assert_output_contains("its units are U1, U2");
}
