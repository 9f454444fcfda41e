use serde_json::json;

use super::UnitFixture;
use crate::contract::FindingSource;
use crate::guard::{FindingKind, GuardFinding};
use crate::model::{ChildExit, GateStatus};

fn build_guard_finding(kind: FindingKind) -> GuardFinding {
    GuardFinding { id: "G1".into(), ..GuardFinding::new(kind, "tests/a.rs", 3, "changed") }
}

fn list_finding_sources(fixture: &UnitFixture) -> Vec<FindingSource> {
    fixture.unit.findings.open.iter().map(|finding| finding.source).collect()
}

#[test]
fn passing_unit_goes_from_coding_to_merged() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("a", json!({"title": "feat: add a\n\nand more"}));
    fixture.finish_gates(GateStatus::Flaky);
    fixture.finish_review(json!([{"severity": "nit", "message": "naming"}]));
    assert_eq!(
        fixture.take_state_history(),
        "coding adopt gates guard review adopt merge merge merged"
    );
    assert_eq!(fixture.unit.get_commit_title(), "feat: add a");
}

#[test]
fn finding_starts_fix_and_new_review_regardless_of_verdict() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.finish_review(json!([{"severity": "minor", "message": "no test"}]));
    fixture.finish_work("b", json!({}));
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(fixture.take_state_history(), "fix adopt gates guard review");
    assert_eq!((fixture.unit.round, fixture.unit.findings.resolved.len()), (1, 1));
}

#[test]
fn request_changes_without_findings_starts_fix() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    let result = json!({"verdict": "request_changes", "summary": "too slow", "findings": []});
    fixture.finish_child(ChildExit::Answered(result.to_string()), None);
    assert_eq!(
        (fixture.get_state_name(), fixture.unit.findings.open[0].message.as_str()),
        ("fix", "too slow")
    );
}

#[test]
fn two_invalid_review_results_terminate_without_verdict() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.finish_child(ChildExit::Answered("Looks good!".into()), None);
    assert!(fixture.unit.agent.validation_error.is_some());
    fixture.finish_child(ChildExit::NoResult, None);
    assert_eq!(fixture.take_state_history(), "review no_verdict");
}

#[test]
fn reviewer_validation_error_is_not_passed_to_fix() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.send_reply("also log it").unwrap();
    fixture.finish_child(ChildExit::NoResult, None);
    assert_eq!((fixture.get_state_name(), &fixture.unit.agent.validation_error), ("fix", &None));
}

#[test]
fn gate_failure_only_on_unit_starts_fix() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("a", json!({}));
    fixture.finish_gates(GateStatus::Failed);
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(
        (fixture.get_state_name(), list_finding_sources(&fixture)),
        ("fix", vec![FindingSource::Gate])
    );

    fixture.finish_work("b", json!({}));
    fixture.finish_gates(GateStatus::Failed);
    assert_eq!(fixture.get_state_name(), "fix", "the gates must not run twice on the same base");
}

#[test]
fn gate_failure_on_base_blocks_unit_until_reply() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("a", json!({}));
    fixture.finish_gates(GateStatus::Failed);
    fixture.finish_gates(GateStatus::Failed);
    assert_eq!(fixture.get_state_name(), "blocked");
    fixture.send_reply("fix it here").unwrap();
    assert_eq!(
        (fixture.get_state_name(), list_finding_sources(&fixture)),
        ("fix", vec![FindingSource::Gate])
    );
}

#[test]
fn removed_test_starts_fix_before_review() {
    let mut fixture = UnitFixture::with_setup(|fixture| {
        fixture.repository.guard_findings = vec![build_guard_finding(FindingKind::TestGone)]
    });
    fixture.finish_work("a", json!({}));
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(
        (fixture.get_state_name(), list_finding_sources(&fixture)),
        ("fix", vec![FindingSource::Guard])
    );
}

#[test]
fn review_requires_disposition_for_each_guard_finding() {
    let mut fixture = UnitFixture::with_setup(|fixture| {
        fixture.repository.guard_findings = vec![build_guard_finding(FindingKind::TestRenamed)]
    })
    .advance_to_review();
    fixture.finish_review(json!([]));
    assert_eq!(fixture.unit.agent.validation_error.as_deref(), Some("`guard` has no entry for G1"));

    let guard = json!([{"id": "G1", "disposition": "weakened", "why": "it asserts less"}]);
    let result = json!({"verdict": "approve", "summary": "", "findings": [], "guard": guard});
    fixture.finish_child(ChildExit::Answered(result.to_string()), None);
    assert_eq!(
        (fixture.get_state_name(), list_finding_sources(&fixture)),
        ("fix", vec![FindingSource::Guard])
    );
}

#[test]
fn empty_change_raises_question_unless_explained_and_approved() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("", json!({}));
    assert_eq!(fixture.get_state_name(), "question");

    fixture.send_reply("look again").unwrap();
    assert_eq!(fixture.get_state_name(), "coding");
    fixture.finish_work("", json!({"unchanged": "it is there already"}));
    fixture.finish_gates(GateStatus::Passed);
    fixture.finish_review(json!([]));
    assert_eq!(fixture.get_state_name(), "no_change");
}
