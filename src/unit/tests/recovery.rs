use serde_json::json;

use super::{USER, UnitFixture, build_child_result};
use crate::ids::CommitId;
use crate::model::{ChildExit, StepError};
use crate::unit::*;

fn create_merging_fixture() -> UnitFixture {
    let mut fixture =
        UnitFixture::with_setup(|fixture| fixture.manual_step_kind = Some(StepKind::Land))
            .advance_to_review();
    fixture.finish_review(json!([]));
    assert_eq!(
        fixture.unit.evidence.merge_attempts[0].squash_commit,
        Some(CommitId::new("squash"))
    );
    fixture
}

#[test]
fn new_runner_reattaches_to_child_by_key() {
    let mut fixture = UnitFixture::start_coding();
    let child = fixture.get_step();
    fixture.apply_input(MachineInput::Resumed);
    assert_eq!(fixture.effects, [Effect::Perform(child)]);
}

#[test]
fn result_of_earlier_step_is_ignored() {
    let mut fixture = UnitFixture::start_coding();
    let key = fixture.get_step().key;
    fixture.finish_work("a", json!({}));
    let before = fixture.unit.clone();
    fixture.apply_input(MachineInput::StepFinished(
        key,
        Box::new(StepResult::Child(build_child_result(ChildExit::NoResult, Some("b")))),
    ));
    assert_eq!((fixture.unit, fixture.effects), (before, vec![]));
}

#[test]
fn existing_branch_is_verified_without_coding() {
    assert_eq!(
        UnitFixture::with_setup(|fixture| fixture.repository.move_branch("theirs"))
            .take_state_history(),
        "gates"
    );
}

#[test]
fn branch_contained_in_base_is_already_landed_unless_coding_is_unfinished() {
    let adopted = UnitFixture::with_setup(|fixture| {
        fixture.repository.move_branch("theirs");
        fixture.repository.snapshot.merge_evidence = Some(MergeEvidence::EquivalentChanges);
    });
    assert_eq!(adopted.get_state_name(), "already_landed");

    let mut partly_coded = UnitFixture::start_coding();
    partly_coded.repository.snapshot.merge_evidence = Some(MergeEvidence::EquivalentChanges);
    partly_coded.finish_child(ChildExit::Crashed("killed".into()), Some("half"));
    assert_eq!(partly_coded.get_state_name(), "coding");
}

#[test]
fn unrecorded_merge_is_detected_and_takes_precedence_over_stop() {
    let mut fixture = create_merging_fixture();
    fixture.send_request(UnitRequest::Stop { author: USER }).unwrap();
    fixture.repository.snapshot.merge_evidence =
        Some(MergeEvidence::Commit(CommitId::new("squash")));
    fixture.take_state_history();
    fixture.apply_input(MachineInput::Resumed);
    assert_eq!(fixture.take_state_history(), "adopt merged");
}

#[test]
fn base_moved_during_merge_triggers_rebase_and_gates() {
    let mut fixture = create_merging_fixture();
    fixture.repository.move_base("later");
    fixture.take_state_history();
    fixture.finish_step(StepResult::RefMoved);
    assert_eq!(fixture.take_state_history(), "adopt rebase adopt gates");
}

#[test]
fn unreachable_child_is_never_replaced() {
    let mut fixture = UnitFixture::start_coding();
    let child = fixture.get_step();
    fixture.finish_step(StepResult::Failed(StepError::Refused("no route to its host".into())));
    assert_eq!(fixture.get_state_name(), "blocked");
    fixture.send_request(UnitRequest::Stop { author: USER }).unwrap();
    assert_eq!(fixture.effects, [Effect::Stop(child.key.clone()), Effect::Perform(child)]);
}

#[test]
fn unit_does_not_terminate_with_unapplied_work() {
    let mut fixture = UnitFixture::start_coding();
    fixture.manual_step_kind = Some(StepKind::Reconcile);
    fixture.send_request(UnitRequest::Stop { author: USER }).unwrap();
    fixture.finish_child(ChildExit::Stopped, Some("a"));
    fixture.finish_step(StepResult::Failed(StepError::Blocked("the branch is checked out".into())));
    assert_eq!(fixture.get_state_name(), "blocked");

    fixture.manual_step_kind = None;
    fixture.apply_input(MachineInput::Resumed);
    assert_eq!(
        (fixture.get_state_name(), fixture.unit.get_head().unwrap().as_str()),
        ("stopped", "a")
    );
}

#[test]
fn unit_removed_from_base_stops_and_is_reviewed_after_reopen() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.finish_review(json!([]));
    fixture.apply_input(MachineInput::MergeLost);
    fixture.apply_input(MachineInput::Resumed);
    assert_eq!(fixture.get_state_name(), "stopped");
    fixture.send_request(UnitRequest::Reopen { author: USER }).unwrap();
    assert_eq!(fixture.get_state_name(), "review");
}
