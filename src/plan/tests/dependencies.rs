use super::*;

/// Parses eight independent units, of which U6 has `field` as its Dependencies field.
fn parse_with_dependencies(field: &str) -> Plan {
    let format_unit = |n| {
        let (title, field) = match n {
            3 => ("Store", "None"),
            6 => ("Part", field),
            _ => ("Part", "None"),
        };
        format!("### U{n}. {title}\n\n**Dependencies:** {field}\n\n")
    };
    parse_plan(&(1..=8).map(format_unit).collect::<String>())
}

#[test]
fn dependencies_are_parsed_from_prose() {
    for (field, expected) in [
        ("None", ""),
        ("n/a", ""),
        ("—", ""),
        ("U1, U3 and U8", "U1 U3 U8"),
        ("u2", "U2"),
        ("**U1** (the store), `U2`", "U1 U2"),
        ("[U2](#u2-part-2)", "U2"),
        ("Units 1, 2", "U1 U2"),
        ("Unit 1 + Unit 4", "U1 U4"),
        ("1, 3", "U1 U3"),
        ("U2/U4", "U2 U4"),
        ("U1-U3", "U1 U2 U3"),
        ("U1–3, U5", "U1 U2 U3 U5"),
        ("U2 through U4", "U2 U3 U4"),
        ("Units 3 to 5 complete", "U3 U4 U5"),
        ("All prior units", "U1 U2 U3 U4 U5"),
        ("All other units", "U1 U2 U3 U4 U5 U7? U8?"),
        ("The previous unit", "U5"),
        ("U1、U2（存储）", "U1 U2"),
        ("\n- U1 (store)\n- U4 for the types", "U1 U4"),
        ("U1 (the store,\n  which is new), U2", "U1 U2"),
        ("the store", "U3?"),
        ("U1, U6", "U1"),
        ("U1e (its baseline)", "U1"),
        ("None (same file as Units 1/2, so sequence after them)", "U1? U2?"),
        ("None beyond U1", "U1"),
        ("None except U1 and U2", "U1 U2"),
        ("None (assumes U1 has landed)", "U1?"),
        ("Units #1 and #2", "U1 U2"),
        ("#1, #2", "U1? U2?"),
        ("None\n\n**Sequencing:** after U2", "U2"),
        ("None\n\nDepends on U2.", "U2"),
        ("U2, U4 in parallel", "U2? U4?"),
        ("U1; PR #4 merged on 2026-03-02", "U1"),
        ("U1. Must land after U3.", "U1 U3?"),
        ("U4 (U2 for the flag)", "U2? U4"),
        ("None; but sequence after U2", "U2?"),
    ] {
        let plan = parse_with_dependencies(field);
        assert_eq!(format_dependencies(&plan.units[5]), expected, "{field}");
        plan.ensure_valid().unwrap();
    }
}

#[test]
fn mention_in_commentary_is_not_a_dependency() {
    for (field, expected) in [
        ("None (can run in parallel with Units 1-3)", ""),
        ("None. Independent of U1 and U2.", ""),
        ("none (but U7 depends on this)", ""),
        ("None; goes with U1 (output) and U2 (profiles)", ""),
        ("None (does not depend on U1-U3)", ""),
        ("U2 (the name), U4 in parallel", "U2"),
        ("U1; blocks U7", "U1"),
        ("U3. U5 is not a dependency.", "U3"),
        ("U1. Parallel-safe with U5.", "U1"),
        ("U1. U5 may run after U6 ships.", "U1"),
        ("U5 (U4 optional)", "U5"),
        ("U2 (required by U8)", "U2"),
    ] {
        assert_eq!(
            format_dependencies(&parse_with_dependencies(field).units[5]),
            expected,
            "{field}"
        );
    }
}

#[test]
fn non_unit_prerequisite_becomes_a_condition() {
    for (field, expected, condition) in [
        ("record 12 accepted", "", "record 12 accepted"),
        ("U1, record 12 accepted", "U1", "record 12 accepted"),
        ("U1, U2, and the adapter from PR #86", "U1 U2", "the adapter from PR #86"),
        ("The schema changes above", "U5^", "The schema changes above"),
        ("U2; the auth plan's U3", "U2", "the auth plan's U3"),
    ] {
        let plan = parse_with_dependencies(field);
        assert_eq!(format_dependencies(&plan.units[5]), expected, "{field}");
        assert_eq!(plan.units[5].conditions, [condition]);
    }
}

#[test]
fn guessed_edge_warns_with_source_text() {
    let plan = parse_with_dependencies("U4 (U2 for the flag)");
    assert_eq!(
        format_diagnostics(&plan),
        ["23: guessed that U6 needs U2, from \"U2 for the flag\""]
    );
}

#[test]
fn unit_without_dependencies_field_depends_on_previous_unit() {
    let plan = parse_plan(
        "### U1. A\n### U2. B\n**Depends on**: none\n### U3. C\n### U4. D (deferred)\n### U5. E\n",
    );
    assert_eq!(format_edges(&plan), ["", "", "U2^", "U3^", "U3^"]);
}

#[test]
fn ranges_follow_document_order() {
    let plan = parse_plan(
        "### U1. A\n### U7. B\n### U1b. C\n### U2. D\n### U3. E\n- Dependencies: U1-U2\n",
    );
    assert_eq!(format_dependencies(&plan.units[4]), "U1 U7 U1b U2");
}

#[test]
fn integer_id_resolves_to_its_lettered_units() {
    let plan =
        parse_plan("### U4a. A\n### U4b. B\nDependencies: None\n### U5. C\nDependencies: U4\n");
    assert_eq!(format_dependencies(&plan.units[2]), "U4a U4b");
}

#[test]
fn dependencies_field_is_parsed_inline_and_in_tables() {
    let inline = "- U1. **A** — Goal: a.\n  **Files:** `a.rs`\n- U2. **B**\n  **Goal:** b. **Dependencies:** None. **Files:** U1.rs\n\
                  - U3. **C**\n  Goal: c. Depends on: U1\n";
    assert_eq!(format_edges(&parse_plan(inline)), ["", "", "U1"]);
    let cells = "### U1. A\n### U2. B\n| Dependency | Version |\n|-|-|\n### U3. C\n| **Depends on** | U1 |\n| See | U2 |\n";
    assert_eq!(format_edges(&parse_plan(cells)), ["", "U1^", "U1"]);
    let table = "| Unit | Title | Depends on |\n|-|-|-|\n| U1 | A | — |\n| U2 | B | — |\n| U3 | C | U1 |\n\n### U1. A\n### U2. B\n### U3. C\n";
    assert_eq!(format_edges(&parse_plan(table)), ["", "", "U1"]);
}

#[test]
fn story_and_subtask_ids_resolve_to_their_units() {
    let phases = "## Phase 1: Setup\n- [ ] T001 a\n## Phase 2: User Story 1 - A\n- [ ] T002 b\n\
                  ## Phase 3: User Story 2 - B\n- [ ] T003 c\n## Phase 4: User Story 3 - C\n**Depends on**: US1\n- [ ] T004 d\n\
                  ## Phase 5: Polish\n- [ ] T005 e\n";
    assert_eq!(format_edges(&parse_plan(phases)), ["", "U1^", "U2^", "U2", "U3^ U4^"]);
    let tasks =
        "- [ ] 1. A\n- [ ] 1.1 a\n- [ ] 2. B\n- [ ] 3. C\n- [ ] 3.1 c\n  - _Depends:_ 1.1\n";
    assert_eq!(format_edges(&parse_plan(tasks)), ["", "U1^", "U1"]);
}

#[test]
fn invalid_graph_is_reported_with_line_number() {
    let cycle = parse_plan("### U1. A\nDependencies: U2\n### U2. B\nDependencies: U1\n");
    assert_eq!(
        format_diagnostics(&cycle),
        ["!1: the dependencies form a cycle: U1 needs U2 needs U1"]
    );
    assert_eq!(
        format_diagnostics(&parse_with_dependencies("U9")),
        ["!23: U6 needs unknown unit U9"]
    );
    assert_eq!(
        format_diagnostics(&parse_with_dependencies("U6")),
        ["!23: U6 depends on itself, which is a cycle"]
    );
    assert_eq!(
        format_diagnostics(&parse_plan("### U1. A\n### U01. B\n")),
        ["!2: U01 is also the id of the unit on line 1"]
    );
    assert_eq!(
        format_diagnostics(&parse_plan("# Notes\n\nSome words.\n")),
        ["!1: the plan has no units"]
    );
}

#[test]
fn reference_to_external_unit_is_a_warning() {
    for explanation in [
        "U1 (audit) and U7 (fixes) have been moved to a follow-up.",
        "The audit (originally U1) is filed apart.",
        "Units U1–U4 are specified in `docs/plans/2026-06-08-001-first-plan.md`.",
    ] {
        let plan = parse_plan(&format!("{explanation}\n### U8. A\nDependencies: U1\n"));
        assert_eq!(
            format_diagnostics(&plan),
            ["3: U8 mentions U1, which is not in this plan"],
            "{explanation}"
        );
    }
    assert!(parse_with_dependencies("None (U9 was moved out)").ensure_valid().is_ok());
}

#[test]
fn only_stated_edges_can_make_a_cycle() {
    let plan = parse_plan("### U1. A\nDependencies: U2\n### U2. B\n");
    assert_eq!(format_edges(&plan), ["U2", ""]);
    plan.ensure_valid().unwrap();
}

#[test]
fn parallel_units_that_share_a_file_produce_a_warning() {
    let format_unit = |n, dependencies| {
        format!(
            "### U{n}. A\n- **Dependencies**: {dependencies}\n- **Files**: `src/a.rs`, `b{n}.rs`\n"
        )
    };
    let warnings =
        parse_plan(&(format_unit(1, "None") + &format_unit(2, "None"))).check_file_overlaps();
    assert_eq!(warnings[0].cause, "U1 and U2 may run in parallel, and both name src/a.rs");
    let transitively_ordered = format_unit(1, "None") + "### U2. B\n" + &format_unit(3, "U2");
    assert_eq!(parse_plan(&transitively_ordered).check_file_overlaps(), []);
}

#[test]
fn critical_path_and_transitive_reduction_are_computed() {
    let graph = DependencyGraph::new(vec![vec![], vec![0], vec![], vec![0, 1, 2]]);
    assert_eq!(graph.find_critical_path(|_| true), [0, 1, 3]);
    assert_eq!(graph.find_critical_path(|unit| unit > 1), [2, 3]);
    assert_eq!(graph.reduce_transitively().dependencies[3], [1, 2]);
}
