use super::*;

fn parse_statuses(text: &str) -> Vec<String> {
    parse_plan(text).units.iter().map(|unit| unit.status.to_string()).collect()
}

#[test]
fn unit_status_is_parsed_from_checkboxes_fields_and_titles() {
    for (text, expected) in [
        ("- [x] U1. **A**", "done"),
        ("- [ ] U1. **A**\n  - [x] a criterion", "open"),
        ("### U1. A\n- **Status**: Shipped in #12", "done"),
        ("### U1. A\n**STATUS：** ✅ done", "done"),
        ("### U1. A\n**Status:** Not done", "open"),
        ("### U1. A\n**Status:** Done except the docs", "open"),
        ("### U1. A\n**Status:** superseded by U4", "superseded"),
        ("### U1. A — COMPLETE", "done"),
        ("### U1. Complete the import", "open"),
        ("### U1. Deferred loading", "open"),
        ("### U1. A (deferred)", "deferred"),
        ("### ~~U1. A~~", "struck out"),
        ("### Task 1: A\n- [x] a\n- [X] b", "done"),
        ("### Task 1: A ✅\n- [x] a\n- [ ] b", "open"),
        ("### Task 1: A\n```\n- [x] quoted\n```", "open"),
        ("- [ ] 1. A\n- [x] 1.1 a\n- [x] 1.2 b", "done"),
        ("- [x] 1. A\n- [ ]* 1.1 optional", "done"),
        ("## Out of scope\n- [ ] A", "out of scope"),
    ] {
        assert_eq!(parse_statuses(text), [expected], "{text}");
    }
}

#[test]
fn phase_is_empty_only_if_blank_or_stated() {
    let second_status = |body| {
        parse_statuses(&format!("## Phase 1: A\n- [ ] T001 a\n## Phase 2: B\n{body}")).remove(1)
    };
    for body in ["", "*(none: the project exists)*", "No setup tasks are needed."] {
        assert_eq!(second_status(body), "empty", "{body}");
    }
    for body in [
        "Rename the flag.",
        "**File:** `a.md`\nNo other change is needed.",
        "Edit it so that no lock is required.",
    ] {
        assert_eq!(second_status(body), "open", "{body}");
    }
}

#[test]
fn failing_test_unit_is_merged_with_its_dependent() {
    let plan = parse_plan(
        "## Phase 1: Setup\n- [ ] T001 a\n## Phase 2: Tests First (TDD)\n**These tests MUST FAIL before any implementation**\n- [ ] T002 b\n\
         ## Phase 3: Core\n- [ ] T003 c\n## Phase 4: Polish\n- [ ] T004 d\n",
    );
    assert_eq!(plan.units[1].status.to_string(), "lands with U3");
    assert_eq!(plan.units[2].included_units, [plan.units[1].id.clone()]);
    assert_eq!(format_edges(&plan), ["", "U1^", "U1", "U3^"]);

    let first_status = |body| {
        parse_statuses(&format!("### Task 1: Add the parser's tests\n{body}\n### Task 2: B\n"))
            .remove(0)
    };
    assert_eq!(
        first_status("- [ ] run tests - expect failures (not implemented yet)"),
        "lands with U2"
    );
    assert_eq!(
        first_status("**Step 1: Run**\nExpected: FAIL\n\n**Step 2: Run again**\nExpected: PASS"),
        "open"
    );
    assert_eq!(first_status("Expected: FAIL\n- [ ] **Step 2: Run tests to verify pass**"), "open");
    assert_eq!(first_status("- [ ] test that bad input should fail"), "open");
}

#[test]
fn plan_is_closed_only_by_its_status() {
    let closed_status = |header: &str| {
        parse_plan(&format!("{header}\n### U1. A\n")).closed_status().map(str::to_owned)
    };
    assert_eq!(
        closed_status("---\ntitle: feat: unquoted\nStatus: Completed\n---").as_deref(),
        Some("completed")
    );
    assert_eq!(closed_status("# T\n\n**Status:** Superseded").as_deref(), Some("superseded"));
    assert_eq!(closed_status("---\nsuperseded_by: new.md\n---").as_deref(), Some("superseded"));
    assert_eq!(closed_status("---\nstatus: active\nsuperseded_by: new.md\n---"), None);
    assert_eq!(closed_status("# T\n\n**Status:** Completed Phase 2 of 5"), None);
}

#[test]
fn invalid_merge_value_requires_manual_merge() {
    let plan = parse_plan("---\nmerge: persn\n---\n### U1. A\n");
    assert_eq!(plan.merge, Some(crate::config::MergeActor::User));
    assert_eq!(format_diagnostics(&plan), ["!2: `merge: persn` is not a valid value"]);
}
