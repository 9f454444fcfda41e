use std::time::Duration;

use serde_json::json;

use super::{USER, UnitFixture, build_child_result};
use crate::model::{ChildExit, ChildResult, GateStatus, StepError, Usage};
use crate::unit::*;

fn create_round_cap_fixture() -> UnitFixture {
    let mut fixture =
        UnitFixture::with_setup(|fixture| fixture.config.review.max_rounds = 1).advance_to_review();
    fixture.finish_review(json!([{"severity": "major", "message": "wrong"}]));
    fixture.finish_work("b", json!({}));
    fixture.finish_gates(GateStatus::Passed);
    fixture.finish_review(json!([{"severity": "major", "message": "still wrong"}]));
    assert_eq!(fixture.get_state_name(), "round_cap");
    fixture
}

fn get_lease(fixture: &UnitFixture) -> Duration {
    let (StepKind::Agent { lease, .. } | StepKind::Gates { lease, .. }) = fixture.get_step().kind
    else {
        panic!("the current step is not a child")
    };
    lease
}

#[test]
fn only_user_reopen_resets_round_count() {
    for (author, expected_fix_count) in [(USER, 0), (Author::Orchestrator, 2)] {
        let mut fixture = create_round_cap_fixture();
        fixture.send_request(UnitRequest::Reopen { author }).unwrap();
        assert_eq!(
            (fixture.get_state_name(), fixture.unit.budget_usage.review_fix_count),
            ("fix", expected_fix_count)
        );
        assert_eq!(fixture.unit.findings.open[0].message, "still wrong");
    }
}

#[test]
fn round_cap_takes_precedence_over_interrupt() {
    let mut fixture =
        UnitFixture::with_setup(|fixture| fixture.config.review.max_rounds = 0).advance_to_review();
    fixture.send_request(UnitRequest::Interrupt).unwrap();
    fixture.finish_review(json!([{"severity": "major", "message": "wrong"}]));
    assert_eq!(fixture.get_state_name(), "round_cap");
}

#[test]
fn coding_lease_reserves_time_for_review() {
    let fixture = UnitFixture::with_setup(|fixture| {
        fixture.config.budget.unit_timeout = Duration::from_mins(100)
    });
    assert_eq!(get_lease(&fixture), Duration::from_mins(75));
}

#[test]
fn lease_renewal_requires_progress() {
    for (head, expected_state) in [(Some("a"), "coding"), (None, "budget")] {
        let mut fixture = UnitFixture::with_setup(|fixture| fixture.config.budget.max_renewals = 1);
        fixture.finish_child(ChildExit::TimedOut, head);
        assert_eq!(fixture.get_state_name(), expected_state);
    }
}

#[test]
fn only_billed_cost_counts_against_budget() {
    for (billed_usd, expected_state) in [(0.0, "coding"), (25.0, "budget")] {
        let mut fixture = UnitFixture::start_coding();
        let usage = Usage { usd: 25.0, billed_usd, ..Usage::default() };
        fixture.finish_step(StepResult::Child(ChildResult {
            usage,
            ..build_child_result(ChildExit::NoResult, None)
        }));
        assert_eq!(fixture.get_state_name(), expected_state);
    }
}

#[test]
fn crashed_child_restarts_twice_and_its_work_is_saved() {
    let mut fixture = UnitFixture::start_coding();
    for head in ["a", "b", "c"] {
        fixture.finish_child(ChildExit::Crashed("killed".into()), Some(head));
    }
    assert_eq!(fixture.take_state_history(), "coding adopt coding adopt coding adopt died");
    assert_eq!(fixture.unit.get_head().unwrap().as_str(), "c");
}

#[test]
fn rate_limit_wait_uses_no_time_budget() {
    let (mut fixture, delay) = (UnitFixture::start_coding(), Duration::from_hours(5));
    fixture.finish_child(ChildExit::RateLimited { until: Some(fixture.now + delay) }, Some("a"));
    fixture.apply_input(MachineInput::Resumed);
    assert_eq!(fixture.get_state_name(), "rate_limit");
    fixture.advance_time(delay);
    assert_eq!(
        (fixture.get_state_name(), get_lease(&fixture)),
        ("coding", fixture.config.budget.coding_timeout)
    );
}

#[test]
fn persistent_forge_error_blocks_unit() {
    let mut fixture =
        UnitFixture::with_setup(|fixture| fixture.manual_step_kind = Some(StepKind::Reconcile));
    for _ in 0..100 {
        if fixture.get_state_name() == "adopt" {
            fixture.finish_step(StepResult::Failed(StepError::Retryable {
                until: None,
                cause: "502".into(),
            }));
            fixture.advance_time(Duration::from_mins(30));
        }
    }
    assert_eq!(fixture.get_state_name(), "blocked");
}

#[test]
fn unanswered_question_times_out_after_seven_days() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("a", json!({"question": "Which?"}));
    fixture.advance_time(Duration::from_hours(6 * 24));
    assert_eq!(fixture.get_state_name(), "question");
    fixture.advance_time(Duration::from_hours(24));
    assert_eq!(fixture.get_state_name(), "budget");
}
