use serde_json::json;

use super::fixture::SchedulerFixture;
use crate::ids::UnitId;
use crate::model::ChildExit;
use crate::scheduler::Composer::{Graph, Orchestrator, Shadow};
use crate::scheduler::{ORCHESTRATOR, RunCommand, RunResult};
use crate::unit::tests::USER;
use crate::unit::{Effect, MergePermission, UnitRequest};

/// Creates a plan in which U2 depends on U1, and the orchestrator has started U1.
fn create_started_fixture() -> SchedulerFixture {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None", "U1"]);
    assert_eq!(fixture.format_states(), "pending pending");
    fixture.finish_turn(json!({"act": "start", "unit": "U1"}));
    fixture
}

#[test]
fn orchestrator_is_idle_until_unit_terminates() {
    let mut fixture = create_started_fixture();
    assert_eq!(
        (fixture.format_states().as_str(), fixture.get_orchestrator_state()),
        ("coding pending", "idle")
    );
    fixture.advance_through_review("U1");
    assert_eq!(
        (fixture.format_states().as_str(), fixture.get_orchestrator_state()),
        ("merged pending", "orchestrate")
    );
}

#[test]
fn done_with_pending_units_fails_run() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None"]);
    fixture.finish_turn(json!({"act": "done"}));
    assert_eq!(
        (fixture.scheduler.is_active(), fixture.scheduler.get_run_result()),
        (false, RunResult::Failed)
    );
}

#[test]
fn start_with_unmet_dependencies_is_recorded() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None", "U1"]);
    fixture.finish_turn(json!({"act": "start", "unit": "u2"}));
    assert_eq!(fixture.format_states(), "pending coding");
    assert_eq!(fixture.decisions[0].unmet_dependencies, [UnitId::new("U1")]);
}

#[test]
fn disallowed_action_is_retried_once_then_raises_question() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None"]);
    fixture.finish_turn(json!({"act": "merge", "unit": "U1"}));
    assert_eq!(
        fixture.scheduler.orchestrator.validation_error.as_deref(),
        Some("`merge` is not allowed for U1 in its current state")
    );
    fixture.finish_turn(json!({"act": "start", "unit": "U9"}));
    assert_eq!(
        (fixture.get_orchestrator_state(), fixture.scheduler.get_run_result()),
        ("question", RunResult::NeedsUser)
    );
    fixture.send_command(RunCommand::Message("start U1".into())).unwrap();
    assert_eq!(fixture.get_orchestrator_state(), "orchestrate");
}

#[test]
fn outdated_action_is_not_a_validation_error() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None"]);
    fixture.send_request("U1", UnitRequest::Skip).unwrap();
    fixture.finish_turn(json!({"act": "start", "unit": "U1"}));
    assert_eq!(
        (fixture.format_states().as_str(), &fixture.scheduler.orchestrator.validation_error),
        ("skipped", &None)
    );
}

#[test]
fn merge_action_does_not_override_merge_permission() {
    let mut fixture = create_started_fixture();
    fixture.get_repository("U1").snapshot.merge_permission =
        MergePermission::User("manual merge".into());
    fixture.advance_through_review("U1");
    fixture.finish_turn(json!({"act": "merge", "unit": "U1"}));
    assert_eq!(
        (fixture.format_states().as_str(), fixture.get_orchestrator_state()),
        ("person_merge pending", "idle")
    );
}

#[test]
fn orchestrator_cannot_undo_user_stop_or_reset_budget() {
    for is_stopped in [true, false] {
        let mut fixture = create_started_fixture();
        if is_stopped {
            fixture.send_request("U1", UnitRequest::Stop { author: USER }).unwrap();
        }
        fixture.finish_child("U1", ChildExit::TimedOut);
        fixture.finish_turn(json!({"act": "resume", "unit": "U1", "text": "go on"}));
        assert_eq!(
            fixture.format_states(),
            if is_stopped { "stopped pending" } else { "budget pending" }
        );
        assert!(fixture.decisions[1].rejection_reason.is_some());
    }
}

#[test]
fn create_adds_the_next_unit_and_starts_it() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None", "U1"]);
    fixture
        .finish_turn(json!({"act": "create", "title": "Add a log", "text": "Log each request."}));
    assert_eq!(fixture.format_states(), "pending pending coding");
    assert_eq!(fixture.scheduler.plan.units[2].branch.as_str(), "plan/parts/u3-add-a-log");
}

#[test]
fn turn_limit_applies_until_user_message() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None"]);
    fixture.scheduler.settings.orchestrator.max_turns = 2;
    fixture.finish_turn(json!({"act": "explore", "text": "Where is the router?"}));
    fixture.finish_child(
        ORCHESTRATOR,
        ChildExit::Answered(json!({"report": "In app.rs."}).to_string()),
    );
    assert_eq!(fixture.get_orchestrator_state(), "question");
    fixture.send_command(RunCommand::Message("go on".into())).unwrap();
    assert_eq!(fixture.get_orchestrator_state(), "orchestrate");
}

#[test]
fn units_continue_when_orchestrator_fails() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None", "U1"]);
    fixture.finish_turn(json!({"act": "start", "unit": "U1", "more": true}));
    fixture.finish_child(ORCHESTRATOR, ChildExit::Refused("log in again".into()));
    fixture.advance_through_review("U1");
    assert_eq!(
        (fixture.format_states().as_str(), fixture.get_orchestrator_state()),
        ("merged pending", "blocked")
    );
    assert_eq!(fixture.scheduler.get_run_result(), RunResult::NeedsUser);
}

#[test]
fn shadow_decision_is_recorded_but_not_executed() {
    let mut fixture = SchedulerFixture::new(Shadow, 3, &["None", "U1"]);
    fixture.finish_turn(json!({"act": "start", "unit": "U2"}));
    assert_eq!(fixture.format_states(), "coding pending");
    assert_eq!(fixture.decisions[0].graph_action.as_deref(), Some("started U1"));
}

#[test]
fn run_does_not_wait_for_shadow_turn() {
    for exit in [ChildExit::TimedOut, ChildExit::Refused("log in again".into())] {
        let mut fixture = SchedulerFixture::new(Shadow, 3, &["None"]);
        fixture.finish_child("U1", exit);
        let is_orchestrator_stop =
            |effect: &Effect| matches!(effect, Effect::Stop(key) if key.kind == "orchestrate");
        assert!(fixture.effects.iter().any(is_orchestrator_stop));
    }
}

#[test]
fn composer_change_keeps_running_child_and_discards_pending_decision() {
    let mut fixture = SchedulerFixture::new(Orchestrator, 3, &["None", "U1"]);
    fixture.finish_turn(json!({"act": "start", "unit": "U1", "more": true}));
    let child = fixture.scheduler.units[&UnitId::new("U1")].get_state().get_step().unwrap().clone();
    fixture.restart_runner(Graph);
    assert!(fixture.effects.contains(&Effect::Perform(child)));
    fixture.finish_turn(json!({"act": "stop", "unit": "U1"}));
    fixture.advance_through_review("U1");
    assert_eq!(fixture.format_states(), "merged coding");
}
