use std::time::Duration;

use serde_json::json;

use super::UnitFixture;
use crate::config::MergeActor::{Runner, User};
use crate::guard::{FindingKind, GuardFinding};
use crate::model::{CheckStatus, ChildExit, FailedCheck, GateStatus, PullRequestState, StepError};
use crate::unit::*;

fn create_manual_merge_fixture() -> UnitFixture {
    UnitFixture::with_setup(|fixture| {
        fixture.repository.snapshot.merge_permission = MergePermission::User("manual merge".into())
    })
    .advance_to_review()
}

fn create_pending_checks_fixture() -> UnitFixture {
    let mut fixture = UnitFixture::with_setup(|fixture| fixture.config.has_pull_requests = true)
        .advance_to_review();
    fixture.finish_review(json!([]));
    assert_eq!(fixture.get_state_name(), "checks");
    fixture
}

#[test]
fn clean_rebase_keeps_approval_and_reruns_gates() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.move_base("later");
    fixture.finish_review(json!([]));
    assert!(fixture.unit.holds_merge_lock());
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(
        fixture.take_state_history(),
        "adopt rebase adopt gates guard adopt merge merge merged"
    );
}

#[test]
fn guard_finding_added_by_rebase_requires_review() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.move_base("later");
    fixture.repository.guard_findings =
        vec![GuardFinding::new(FindingKind::TestRenamed, "tests/a.rs", 3, "was renamed")];
    fixture.finish_review(json!([]));
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!((fixture.get_state_name(), fixture.unit.holds_merge_lock()), ("review", false));
}

#[test]
fn commit_pushed_during_review_is_verified_again() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.move_branch("theirs");
    fixture.finish_review(json!([]));
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(fixture.take_state_history(), "adopt gates guard review");
}

#[test]
fn resolved_conflict_is_reviewed_again() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.move_base("later");
    fixture.repository.has_conflicts = true;
    fixture.finish_review(json!([]));
    fixture.finish_work("resolved", json!({}));
    fixture.finish_gates(GateStatus::Passed);
    assert_eq!(fixture.take_state_history(), "adopt rebase resolve adopt gates guard review");
}

#[test]
fn resolver_must_modify_conflict_unless_crashed_resolver_did() {
    for (crashed_child_commit, expected_state) in [(Some("resolved"), "gates"), (None, "question")]
    {
        let mut fixture = UnitFixture::start_coding().advance_to_review();
        fixture.repository.move_base("later");
        fixture.repository.has_conflicts = true;
        fixture.finish_review(json!([]));
        fixture.finish_child(ChildExit::Crashed("killed".into()), crashed_child_commit);
        fixture.finish_work("", json!({}));
        assert_eq!(fixture.get_state_name(), expected_state);
    }
}

#[test]
fn remaining_conflict_markers_keep_head_and_raise_question() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.move_base("later");
    (fixture.repository.has_conflicts, fixture.repository.snapshot.unresolved_paths) =
        (true, vec!["lib.rs".into()]);
    fixture.finish_review(json!([]));
    fixture.finish_work("half resolved", json!({}));
    assert_eq!(
        (fixture.get_state_name(), fixture.unit.get_head().unwrap().as_str()),
        ("question", "a")
    );

    fixture.send_reply("keep both").unwrap();
    assert_eq!(fixture.get_state_name(), "resolve");
    assert_eq!(fixture.unit.get_conflict().unwrap().commit.as_str(), "half resolved");
}

#[test]
fn merge_request_requires_approval() {
    let mut fixture = create_manual_merge_fixture();
    assert_eq!(fixture.send_request(UnitRequest::Merge), Err(RequestError::NotApproved));
    fixture.finish_review(json!([]));
    assert_eq!(fixture.get_state_name(), "person_merge");
    fixture.send_request(UnitRequest::Merge).unwrap();
    assert_eq!(fixture.get_state_name(), "merged");
}

#[test]
fn merge_request_does_not_apply_to_later_commit() {
    let mut fixture = create_manual_merge_fixture();
    fixture.finish_review(json!([]));
    fixture.repository.move_branch("theirs");
    fixture.send_request(UnitRequest::Merge).unwrap();
    fixture.finish_gates(GateStatus::Passed);
    fixture.finish_review(json!([]));
    assert_eq!(fixture.get_state_name(), "person_merge");
}

#[test]
fn merge_permission_is_reread_before_merge() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.repository.snapshot.merge_permission =
        MergePermission::User("the config changed".into());
    fixture.finish_review(json!([]));
    assert_eq!(
        (fixture.get_state_name(), fixture.unit.holds_merge_lock()),
        ("person_merge", false)
    );
}

#[test]
fn any_manual_setting_overrides_automatic_merge_and_plan_cannot_enable_it() {
    let is_automatic = |policy: MergePolicy| policy.resolve_permission() == MergePermission::Runner;
    let file_policy = MergePolicy { from_file: true, ..MergePolicy::default() };
    let flag_policy = MergePolicy { flag_actor: Some(Runner), ..file_policy };
    assert!(
        is_automatic(flag_policy)
            && is_automatic(MergePolicy { config_actor: Some(Runner), ..file_policy })
    );
    assert!(is_automatic(MergePolicy { integrate: true, config_actor: Some(User), ..file_policy }));
    for manual_policy in [
        file_policy,
        MergePolicy { plan_actor: Some(Runner), ..file_policy },
        MergePolicy { config_actor: Some(Runner), from_file: false, ..file_policy },
        MergePolicy { config_actor: Some(Runner), flag_actor: Some(User), ..file_policy },
        MergePolicy { config_actor: Some(User), ..flag_policy },
        MergePolicy { plan_actor: Some(User), ..flag_policy },
        MergePolicy { is_release: true, ..flag_policy },
        MergePolicy { is_unplanned: true, ..flag_policy },
        MergePolicy { changed_settings_file: Some(".shipctl.yml"), integrate: true, ..flag_policy },
    ] {
        assert!(!is_automatic(manual_policy), "{manual_policy:?}");
    }
}

#[test]
fn passed_checks_merge_and_failed_checks_start_fix() {
    let failed_check = FailedCheck { name: "ci".into(), output: "boom".into() };
    for (checks, expected_state) in
        [(CheckStatus::Passed, "merged"), (CheckStatus::Failed(vec![failed_check]), "fix")]
    {
        let mut fixture = create_pending_checks_fixture();
        fixture.repository.snapshot.forge.checks = checks;
        fixture.poll_snapshot();
        assert_eq!(fixture.get_state_name(), expected_state);
    }
}

#[test]
fn check_timeout_is_not_extended_by_resume() {
    let mut fixture = create_pending_checks_fixture();
    fixture.advance_time(Duration::from_mins(40));
    fixture.apply_input(MachineInput::Resumed);
    fixture.advance_time(Duration::from_mins(40));
    assert_eq!(fixture.get_state_name(), "question");

    fixture.repository.snapshot.forge.checks = CheckStatus::Passed;
    fixture.poll_snapshot();
    assert_eq!(fixture.get_state_name(), "merged");
}

#[test]
fn pull_request_dropped_by_queue_is_not_requeued_automatically() {
    let mut fixture = create_pending_checks_fixture();
    (fixture.repository.snapshot.forge.checks, fixture.manual_step_kind) =
        (CheckStatus::Passed, Some(StepKind::Land));
    fixture.poll_snapshot();
    fixture.finish_step(StepResult::Queued);
    assert_eq!(fixture.get_state_name(), "question");
}

#[test]
fn closed_pull_request_terminates_unit() {
    let mut fixture = create_pending_checks_fixture();
    fixture.repository.snapshot.forge.pull_request.as_mut().unwrap().state =
        PullRequestState::Closed;
    fixture.poll_snapshot();
    assert_eq!(fixture.get_state_name(), "closed");
}

#[test]
fn rejected_handoff_comment_does_not_block_merged_unit() {
    let mut fixture = create_pending_checks_fixture();
    (fixture.repository.snapshot.forge.checks, fixture.manual_step_kind) =
        (CheckStatus::Passed, Some(StepKind::PostComment));
    fixture.poll_snapshot();
    fixture.finish_step(StepResult::Failed(StepError::Refused("the issue is locked".into())));
    assert_eq!(fixture.get_state_name(), "merged");
}
