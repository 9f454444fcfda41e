//! Admission and gates under a running, passing or failing baseline.

use serde_json::json;

use super::fixture::SchedulerFixture;
use crate::config::Gate;
use crate::ids::CommitId;
use crate::model::{ChildExit, GateStatus, StepError};
use crate::scheduler::*;
use crate::unit::tests::{build_child_result, build_gate_exit};
use crate::unit::{Author, Effect, StepResult, UnitRequest};

fn build_target() -> BaselineTarget {
    BaselineTarget {
        commit: CommitId::new("base"),
        fingerprint: "tree".into(),
        gates: vec![Gate::new("test", "make test")],
        is_exclusive: false,
    }
}

fn create_fixture(composer: Composer) -> SchedulerFixture {
    SchedulerFixture::with_baseline(composer, 3, &["None"; 3], Some(build_target()))
}

impl SchedulerFixture {
    fn finish_baseline_step(&mut self, result: StepResult) {
        let child = self.scheduler.orchestrator.baseline.child.as_ref().expect("no baseline runs");
        self.scheduler.handle_step_result(child.step.key.clone(), result, self.now);
        self.run_until_idle();
    }

    fn finish_baseline(&mut self, exit: ChildExit) {
        self.finish_baseline_step(StepResult::Child(build_child_result(exit, None)));
    }

    fn get_baseline_count(&self) -> u32 {
        self.scheduler.orchestrator.baseline.step_count
    }
}

#[test]
fn only_the_first_unit_starts_beside_the_baseline() {
    let mut fixture = create_fixture(Composer::Graph);
    assert_eq!(fixture.format_states(), "coding pending pending");
    fixture.finish_baseline(build_gate_exit(GateStatus::Passed));
    assert_eq!(fixture.format_states(), "coding coding coding");
}

#[test]
fn failed_baseline_withholds_units_until_one_lands() {
    let mut fixture = create_fixture(Composer::Graph);
    fixture.finish_baseline(build_gate_exit(GateStatus::Failed));
    assert_eq!(fixture.format_states(), "coding pending pending");
    assert!(!fixture.scheduler.needs_baseline_target());

    fixture.advance_through_review("U1");
    assert_eq!(fixture.format_states(), "merged pending pending");
    assert!(fixture.scheduler.needs_baseline_target());
    fixture.scheduler.set_baseline_target(None);
    fixture.run_until_idle();
    assert_eq!(fixture.format_states(), "merged coding coding");
}

#[test]
fn named_unit_starts_despite_a_failed_baseline() {
    let mut fixture = create_fixture(Composer::Graph);
    fixture.finish_baseline(ChildExit::SetupFailed("npm ci failed".into()));
    fixture.send_request("U3", UnitRequest::Reopen { author: Author::User }).unwrap();
    assert_eq!(fixture.format_states(), "coding pending coding");
}

#[test]
fn failure_of_an_earlier_runners_child_is_checked_again() {
    let mut fixture = create_fixture(Composer::Graph);
    fixture.restart_runner(Composer::Graph);
    assert_eq!(fixture.get_baseline_count(), 1);
    fixture.finish_baseline(build_gate_exit(GateStatus::Failed));
    assert_eq!(fixture.get_baseline_count(), 2);
    assert_eq!(fixture.scheduler.orchestrator.baseline.get_failure(), None);
}

#[test]
fn crashed_baseline_restarts_twice() {
    let mut fixture = create_fixture(Composer::Graph);
    (0..3).for_each(|_| fixture.finish_baseline(ChildExit::Crashed("killed".into())));
    assert_eq!(fixture.get_baseline_count(), 3);
    assert!(fixture.scheduler.orchestrator.baseline.get_failure().is_some());
}

#[test]
fn unreachable_baseline_is_reattached_under_the_same_key() {
    let mut fixture = create_fixture(Composer::Graph);
    let error = StepError::Retryable { until: None, cause: "no route".into() };
    fixture.finish_baseline_step(StepResult::Failed(error));
    assert_eq!(fixture.effects, []);
    fixture.now = fixture.scheduler.get_next_deadline().unwrap();
    fixture.run_until_idle();
    assert!(
        matches!(&fixture.effects[..], [Effect::Perform(step)] if step.key.sequence_number == 1)
    );
}

#[test]
fn orchestrator_cannot_start_a_second_unit_on_a_failing_base() {
    let mut fixture = create_fixture(Composer::Orchestrator);
    fixture.finish_turn(json!({"act": "start", "unit": "U1", "more": true}));
    assert_eq!(fixture.get_orchestrator_state(), "idle");
    fixture.finish_baseline(build_gate_exit(GateStatus::Failed));
    fixture.finish_turn(json!({"act": "start", "unit": "U2"}));
    assert_eq!(fixture.format_states(), "coding pending pending");
    assert!(fixture.decisions[1].rejection_reason.as_ref().unwrap().contains("pass on the base"));
}
