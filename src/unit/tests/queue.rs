use serde_json::json;

use super::{USER, UnitFixture};
use crate::ids::CommitId;
use crate::model::{CheckStatus, PullRequestState, StepError};
use crate::unit::*;

const STOP: UnitRequest = UnitRequest::Stop { author: USER };

/// Creates a unit whose merge request to the forge is in progress.
fn create_merging_fixture() -> UnitFixture {
    let mut fixture = UnitFixture::with_setup(|fixture| fixture.config.has_pull_requests = true)
        .advance_to_review();
    fixture.finish_review(json!([]));
    (fixture.repository.snapshot.forge.checks, fixture.manual_step_kind) =
        (CheckStatus::Passed, Some(StepKind::Land));
    fixture.poll_snapshot();
    fixture
}

fn create_queued_fixture() -> UnitFixture {
    let mut fixture = create_merging_fixture();
    fixture.repository.snapshot.forge.pull_request.as_mut().unwrap().state =
        PullRequestState::Queued;
    fixture.finish_step(StepResult::Queued);
    assert_eq!(fixture.get_state_name(), "queue");
    fixture.manual_step_kind = Some(StepKind::Dequeue);
    fixture
}

#[test]
fn stop_or_skip_dequeues_first_despite_runner_restart() {
    for (request, expected_state) in [(STOP, "stopped"), (UnitRequest::Skip, "skipped")] {
        let mut fixture = create_queued_fixture();
        for input in [
            MachineInput::Request(request),
            MachineInput::Request(UnitRequest::Interrupt),
            MachineInput::Resumed,
        ] {
            fixture.apply_input(input);
            assert_eq!(fixture.get_step().kind, StepKind::Dequeue);
        }
        fixture.finish_step(StepResult::Dequeued);
        assert_eq!(
            (fixture.get_state_name(), fixture.unit.can_progress_unattended()),
            (expected_state, false)
        );
    }
}

#[test]
fn stop_during_merge_dequeues_even_if_response_was_lost() {
    let lost_response = StepError::Retryable { until: None, cause: "502".into() };
    for result in [StepResult::Queued, StepResult::Failed(lost_response)] {
        let mut fixture = create_merging_fixture();
        fixture.send_request(STOP).unwrap();
        fixture.manual_step_kind = Some(StepKind::Dequeue);
        fixture.finish_step(result);
        assert_eq!(fixture.get_step().kind, StepKind::Dequeue);
    }
}

#[test]
fn interrupt_or_marked_done_leaves_pull_request_queued() {
    for (request, expected_state) in
        [(UnitRequest::Interrupt, "interrupted"), (UnitRequest::MarkedDone, "skipped")]
    {
        let mut fixture = create_merging_fixture();
        fixture.send_request(request).unwrap();
        fixture.finish_step(StepResult::Queued);
        assert_eq!((fixture.get_state_name(), fixture.unit.is_queued()), (expected_state, true));
    }
}

#[test]
fn completed_merge_takes_precedence_over_stop() {
    let mut fixture = create_queued_fixture();
    fixture.send_request(STOP).unwrap();
    fixture.finish_step(StepResult::Merged(CommitId::new("squash")));
    let cause = "as squash, before it could be stopped".into();
    assert_eq!(
        fixture.unit.get_state(),
        &UnitState::Terminated(Termination::new(TerminalState::Merged, cause))
    );
}

#[test]
fn unit_does_not_terminate_while_dequeue_fails() {
    for request in [STOP, UnitRequest::Skip] {
        let mut fixture = create_queued_fixture();
        fixture.send_request(request.clone()).unwrap();
        fixture.finish_step(StepResult::Failed(StepError::Refused("403".into())));
        assert_eq!(fixture.get_state_name(), "blocked");
        assert_eq!(fixture.unit.build_retry_request(), request);
        fixture.send_request(request).unwrap();
        assert_eq!(fixture.get_step().kind, StepKind::Dequeue);
    }
}

#[test]
fn reopen_after_stop_requeues_automatically() {
    let mut fixture = create_queued_fixture();
    fixture.send_request(STOP).unwrap();
    fixture.send_request(UnitRequest::Reopen { author: USER }).unwrap();
    fixture.repository.snapshot.forge.pull_request.as_mut().unwrap().state = PullRequestState::Open;
    fixture.manual_step_kind = Some(StepKind::Land);
    fixture.finish_step(StepResult::Dequeued);
    assert_eq!(fixture.get_step().kind, StepKind::Land);
}
