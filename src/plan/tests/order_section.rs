use super::*;

/// Parses two setup phases, three stories and a final phase, followed by the order `section`.
fn parse_with_order_section(section: &str) -> Plan {
    let titles = [
        "Setup (Shared)",
        "Foundational",
        "User Story 1 - A",
        "User Story 2 - B",
        "User Story 3 - C",
        "Polish",
    ];
    let format_phase = |(n, title)| format!("## Phase {n}: {title}\n- [ ] T00{n} Work\n");
    let phases: String = (1..).zip(titles).map(format_phase).collect();
    parse_plan(&format!("{phases}## Dependencies & Execution Order\n### Phases\n{section}\n"))
}

#[test]
fn order_section_allows_parallel_stories() {
    let plan = parse_with_order_section(
        "- **Setup (Phase 1)**: No dependencies - can start immediately\n\
         - **Foundational (Phase 2)**: Depends on Setup completion - BLOCKS all user stories\n\
         - **User Stories (Phase 3-5)**: All depend on Foundational phase completion\n\
         - **Polish (Phase 6)**: Depends on all desired user stories being complete\n\
         - **User Story 2 (P2)**: Can start after Foundational (Phase 2) - No other story\n\
         - **User Story 3 (P3)**: Depends on US1 (its model). Can run in parallel with US2.",
    );
    assert_eq!(format_edges(&plan), ["", "U1", "U2^", "U2", "U2^ U3", "U4^ U5^"]);
    assert_eq!(format_diagnostics(&plan), [""; 0]);
}

#[test]
fn only_fully_parsed_statement_replaces_document_order() {
    for (section, expected) in [
        ("Phase 5 depends on Phase 2.", "U2"),
        ("3. **US3** — after Groundwork (Phase 2)", "U2"),
        ("- US3: needs Setup", "U1 U2^"),
        ("- US3: after Phase 2 - may use US1 but is independently testable", "U2 U3?"),
        ("- US3: after Phase 2\n  - reuses US1", "U2 U3?"),
        ("- US3: after Phase 2\n- T005 depends on T003", "U2 U3?"),
        ("- US1: after Phase 2 - blocks US3\n- US3: after Phase 2", "U2 U4^"),
        ("- US3: after Phase 2 and the list screen", "U2 U4^"),
        ("- US3: after Phase 2 - enhances all previous stories", "U2 U4^"),
        ("- US3: after Phase 2\n\nUS2 and then US3 edit one file.", "U2 U4^"),
        ("- US3: after Phase 2\n```\nUS1\n └ US3\n```", "U2 U4^"),
        ("- US3: after Phase 2 - also needs the list screen", "U2 U4^"),
        ("- US3: after Phase 2, in one release with US1", "U2 U4^"),
        ("- US3: after Phase 2 - no dependencies on US1", "U2"),
        ("- US3 does not depend on US1", "U4^"),
        ("- US3: No dependencies", "U4^"),
        ("- T005 depends on T002", "U4^"),
    ] {
        assert_eq!(
            format_dependencies(&parse_with_order_section(section).units[4]),
            expected,
            "{section}"
        );
    }
}

#[test]
fn order_section_may_state_forward_dependencies() {
    assert_eq!(
        format_edges(&parse_with_order_section("- US1 depends on US2"))[2..5],
        ["U2^ U4", "U2^", "U3^ U4^"]
    );
    assert_eq!(
        format_edges(&parse_with_order_section("- US1 → once Phase 2 is done")),
        format_edges(&parse_with_order_section(""))
    );
    let contradiction = parse_with_order_section("- US1 depends on US2\n- US2 depends on US1");
    assert_eq!(format_edges(&contradiction)[2..4], ["U2^", "U2^ U3"]);
    contradiction.ensure_valid().unwrap();
}

#[test]
fn unit_omitted_from_order_section_depends_on_all_earlier_units() {
    let plan = parse_plan(
        "### U1. A\n### U2. B\n### U3. C\n### U4. D\n### U5. E\nDependencies: U2\n\
         ## Sequencing\nUnit 3 needs 1; U5 depends on U3.\n",
    );
    assert_eq!(format_edges(&plan), ["", "U1^", "U1", "U2^ U3^", "U2 U3"]);
}
