use super::*;

#[test]
fn every_unit_label_format_is_parsed() {
    for (first_line, expected) in [
        ("### U3. Title", "U3 Title"),
        ("### U3 — Title", "U3 Title"),
        ("#### U4a - Title", "U4a Title"),
        ("## U12.5: `Title`", "U12.5 Title"),
        ("### u3：标题", "U3 标题"),
        ("### U-API-3 — Title", "U3 Title"),
        ("### Unit 3: Title", "U3 Title"),
        ("- U3. **Title** (some note)", "U3 Title"),
        ("- [ ] U3. **Title**", "U3 Title"),
        ("* [ ] **Unit 3: Title**", "U3 Title"),
        ("**U3. Title**", "U3 Title"),
        ("1. **U3. Title**", "U3 Title"),
        ("### <a id=\"x\"></a>U3. Title", "U3 Title"),
        ("<details><summary>U3. Title</summary>", "U3 Title"),
        ("\x1b[1m### U3. Title\x1b[0m", "U3 Title"),
        ("## Task 3: Title", "U3 Title"),
        ("### TASK 3-1: Title", "U3-1 Title"),
        ("### Phase 11-A: Title", "U11-A Title"),
        ("## Implementation Phase 3: Title", "U3 Title"),
        ("### Task B: Title", "UB Title"),
        ("### 任务 3：标题", "U3 标题"),
        ("- [ ] 3. Title", "U3 Title"),
        ("## 3. Title", "U3 Title"),
        ("## Phase 3.1: Title", "U3.1 Title"),
        ("## Final Phase: Title", "UFinal Title"),
    ] {
        let plan = parse_plan(&format!("# Plan\n\n{first_line}\n\n**Goal:** It works.\n"));
        assert_eq!(format_titles(&plan), [expected], "{first_line}");
        assert!(plan.units[0].text.ends_with("It works."), "{first_line}");
    }
}

#[test]
fn references_to_units_are_not_parsed_as_units() {
    let plan = parse_plan(
        "# Plan\n## Design\n### U1 — Why a cache\nWords.\n- U2: the index\n\n| U9 | A row |\n\n```md\n### U7. Quoted\n```\n<!--\n### U8. Hidden\n-->\n\
         ## Implementation Units\n- U1. **Cache**\n\n**Goal:** a\n\n- U2. **Index**\n\n**Goal:** b\n## Risks\n### U1-U2 may clash\n",
    );
    assert_eq!(format_titles(&plan), ["U1 Cache", "U2 Index"]);
    assert_eq!(plan.units[1].text, "- U2. **Index**\n\n**Goal:** b");
}

#[test]
fn nested_and_unclosed_fences_preserve_unit_boundaries() {
    let nested = parse_plan(
        "### Task 1: A\n```md\n## Usage\n```sh\nrun\n```\n## Task 9: Quoted\n```\nStill A.\n### Task 2: B\n",
    );
    assert_eq!(format_titles(&nested), ["U1 A", "U2 B"]);
    assert!(nested.units[0].text.ends_with("Still A."));
    let bare = parse_plan(
        "### Task 1: A\n```markdown\nSay:\n```\n## Check\n```\nEnd.\n```\n- [ ] Still A.\n### Task 2: B\n",
    );
    assert!(bare.units[0].text.ends_with("Still A."));
    let unbalanced_fence_plan = parse_plan(
        "### Task 1: A\n```\n```\n## Step 1: Quoted\n```\n```\n**Step 2: Commit**\n## Next\n### Task 2: B\n",
    );
    assert!(unbalanced_fence_plan.units[0].text.ends_with("**Step 2: Commit**"));
    let separate =
        parse_plan("### Task 1: A\n```markdown\nSay.\n```\n### Task 2: B\n```\nrun\n```\n");
    assert_eq!(format_titles(&separate), ["U1 A", "U2 B"]);
    assert_eq!(
        format_titles(&parse_plan("### Task 1: A\n```sh\nnever closed\n### Task 2: B\n")),
        ["U1 A", "U2 B"]
    );
}

#[test]
fn tasks_are_found_at_any_depth_and_include_their_subtasks() {
    let plan = parse_plan(
        "## Steps\n### Milestone 1: M\n#### Task 1.1: A\n- [ ] a\n#### Task 1.2: B\n- [ ] b\n### Task 2: C\n- [ ] c\n#### Task 2.1: Part\n- [ ] d\n",
    );
    assert_eq!(format_titles(&plan), ["U1.1 A", "U1.2 B", "U2 C"]);
    assert_eq!(plan.units[1].group.as_deref(), Some("### Milestone 1: M"));
}

#[test]
fn repeated_phases_are_deduplicated() {
    let plan = parse_plan(
        "## Approach\n### Phase 1: Types\nWords.\n### Phase 1 testing\nTests.\n### Phase 2: Wire\nWords.\n## Schedule\n### Phase 1: Types\n### Phase 2: Wire\n",
    );
    assert_eq!(format_titles(&plan), ["U1 Types", "U2 Wire"]);
    assert!(plan.units[0].text.ends_with("Tests."));
}

#[test]
fn checkbox_groups_and_ungrouped_checkboxes_become_units() {
    let groups = parse_plan("## 1. Model\n- [ ] 1.1 a\n- [ ] 1.2 b\n## 2. Docs\n- [ ] 2.1 c\n");
    assert_eq!(format_titles(&groups), ["U1 Model", "U2 Docs"]);
    assert_eq!(format_titles(&parse_plan("## 1. Model\n- [ ] U5 was left out\n")), ["U1 Model"]);
    let numbered_items = parse_plan("## 1. Model\n- [ ] 1. a\n- [ ] 2. b\n## 2. Docs\n- [ ] c\n");
    assert_eq!(format_titles(&numbered_items), ["U1 Model", "U2 Docs"]);
    let lettered = parse_plan("## A — Model\n- [ ] a\n## B — Docs\n- [ ] c\n");
    assert_eq!(format_titles(&lettered), ["UA Model", "UB Docs"]);
    let list = parse_plan(
        "# Todo\n- [ ] Fix *it*\n  - [ ] part\n- [ ] 404 -> exit 3\n## Acceptance criteria\n- [ ] Fast\n",
    );
    assert_eq!(format_titles(&list), ["U1 Fix it", "U2 404 -> exit 3"]);
    assert!(list.context.get_topic_text(Topic::Requirements).contains("Fast"));
}

#[test]
fn heading_with_goal_becomes_a_unit_or_a_warning() {
    let bare = parse_plan(
        "### Store\n**Goal:** a\n### Docs\n**Goal:** b\n### API\n**Goal:** c\n**Dependencies:** Store\n",
    );
    assert_eq!(format_titles(&bare), ["U1 Store", "U2 Docs", "U3 API"]);
    assert_eq!(format_edges(&bare), ["", "U1^", "U1?"]);
    let mixed = parse_plan("### U1. A\n**Goal:** a\n### U2/U3. B\n**Goal:** b\n");
    assert_eq!(
        format_diagnostics(&mixed),
        ["3: this heading has a goal but no id, and will not be run"]
    );
}

#[test]
fn plan_with_only_criteria_is_one_unit() {
    let plan = parse_plan(
        "# Add a timeout\n## Problem\nIt hangs.\n## Acceptance Criteria\n- [ ] Ends\n- [ ] Says why\n",
    );
    assert_eq!(format_titles(&plan), ["U1 Add a timeout"]);
    assert!(plan.units[0].text.contains("It hangs.") && plan.ensure_valid().is_ok());
}

#[test]
fn unchecked_item_outside_units_produces_a_warning() {
    let plan = parse_plan(
        "## 1. A\n- [x] 1.1 a\n## Cleanup\n- [ ] b\n- [ ] c\n## Review checklist\n- [ ] d\n",
    );
    assert_eq!(plan.units[0].status, PlanUnitStatus::Done);
    assert_eq!(
        format_diagnostics(&plan),
        ["4: this unchecked item and 1 more belong to no unit, and will not be run"]
    );
}

#[test]
fn plan_id_comes_from_file_name_then_title_then_directory() {
    let id =
        |path, title| Plan::parse(Path::new(path), &format!("{title}\n- [ ] a")).id.to_string();
    assert_eq!(id("x/2026-01-02 Rate Limits.md", "# Other"), "2026-01-02-rate-limits");
    assert_eq!(id("x/PLAN.md", "# Rate limits"), "rate-limits");
    for title in ["", "# Implementation Plan", "# 実装計画"] {
        assert_eq!(id("specs/search/tasks.md", title), "search");
    }
}

#[test]
fn context_is_sorted_by_topic_and_rows_are_found_by_id() {
    let plan = parse_plan(
        "# T\nOpening.\n## Requirements\n- R1. One\n- R2. Two\n  and more\n- R3. Three\n- R4. Four\n## Scope Boundaries\nNot UI.\n\
         ## Key Decisions\n| ID | Choice |\n|-|-|\n| KD1 | SQLite |\n## Data shapes\nA table.\n## Sources\nA book.\n### U1. A\nRequirements: R2-R3, KD1\n",
    );
    assert_eq!(plan.context.get_topic_text(Topic::Summary), "Opening.");
    assert_eq!(plan.context.get_topic_text(Topic::Scope), "## Scope Boundaries\nNot UI.");
    assert_eq!(plan.context.get_topic_text(Topic::Design), "## Data shapes\nA table.");
    let rows = plan.context.find_rows(&find_citations(&plan.units[0].text));
    assert_eq!(rows, ["- R2. Two\n  and more", "- R3. Three", "| ID | Choice |\n| KD1 | SQLite |"]);
}

#[test]
fn text_from_a_task_cannot_add_units_or_edges() {
    let mut plan = Plan::new_in_memory(crate::ids::PlanId::new("task"), "T", "## U7. Not a unit");
    let body = "### U9. Not a unit\nDependencies: U5\n```\n- [x] box";
    plan.units.push(PlanUnit::from_text(crate::ids::UnitId::new("U1"), "A *b*", body, &[]));
    let reparsed = parse_plan(&plan.to_markdown());
    assert_eq!(
        (format_titles(&reparsed), format_diagnostics(&reparsed)),
        (vec!["U1 A *b*".to_owned()], vec![])
    );
    assert_eq!(reparsed.units[0].text, plan.units[0].text);
}

#[test]
fn restarted_numbers_are_prefixed_with_phase_number() {
    let plan = parse_plan(
        "## Phase 2: Store\n### Task 1: A\n### Task 2: Tests\n## Phase 3: API\n### Task 1: B\nDepends on: Task 2\n\
         ### Task 2: Tests\n### Task 3: C\nDepends on: Task 1\n",
    );
    assert_eq!(format_titles(&plan), ["U2.1 A", "U2.2 Tests", "U3.1 B", "U3.2 Tests", "U3.3 C"]);
    assert_eq!(format_edges(&plan), ["", "U2.1^", "U2.2", "U3.1^", "U3.1"]);
    let unnumbered = parse_plan("## Store\n### U1. A\n## API\n### U1. B\n");
    assert_eq!(format_titles(&unnumbered), ["U1.1 A", "U2.1 B"]);
    let duplicated = parse_plan("## Outline\n### Task 1: A\n## Detail\n### Task 1: A\n");
    assert_eq!(format_diagnostics(&duplicated), ["!4: U1 is also the id of the unit on line 2"]);
}

#[test]
fn duplicate_task_number_gets_a_suffix() {
    let plan = parse_plan("## Phase 1\n- [ ] 1. A\n## Phase 2\n- [ ] 2. B\n- [ ] 2. C\n");
    assert_eq!(format_titles(&plan), ["U1 A", "U2 B", "U2-2 C"]);
    assert_eq!(
        format_diagnostics(&plan),
        ["5: an earlier unit has the id U2, so this one becomes U2-2"]
    );
}

#[test]
fn a_numbered_title_is_a_unit_only_if_the_plan_has_no_other() {
    let groups = parse_plan("# Phase 2: Billing\n## 1. Model\n- [ ] a\n## 2. Docs\n- [ ] b\n");
    assert_eq!(format_titles(&groups), ["U1 Model", "U2 Docs"]);
    assert_eq!(format_titles(&parse_plan("# Phase 2: Billing\nCharge cards.\n")), ["U2 Billing"]);
}

#[test]
fn phases_in_criteria_section_are_ignored() {
    let plan = parse_plan(
        "## Approach\n### Phase 1: Types\nAdd them.\n### Phase 2: Wire\nUse them.\n\
         ## Acceptance Criteria\n### Phase 1: Typed\n- [ ] a\n### Phase 2: Wired\n- [ ] b\n",
    );
    assert_eq!(format_titles(&plan), ["U1 Types", "U2 Wire"]);
}

#[test]
fn notes_between_units_belong_to_the_preceding_unit() {
    let plan = parse_plan(
        "### Task 1: A\n### Pitfalls\nMind the lock.\n### Client\n### Task 2: B\n### Sources\nA book.\n",
    );
    assert_eq!(plan.units[0].text, "### Task 1: A\n### Pitfalls\nMind the lock.");
    assert_eq!(plan.units[1].text, "### Task 2: B");
}
