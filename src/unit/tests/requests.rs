use serde_json::json;

use super::{USER, UnitFixture, build_child_result};
use crate::model::{ChildExit, ChildResult};
use crate::unit::*;

#[test]
fn reply_resumes_asking_role_and_duplicate_is_rejected() {
    let mut fixture = UnitFixture::start_coding();
    fixture.finish_work("a", json!({"question": "Which store?"}));
    fixture.send_reply("Redis").unwrap();
    assert_eq!(fixture.get_state_name(), "coding");
    assert_eq!(fixture.unit.dialogue.replies[0].question.as_deref(), Some("Which store?"));
    assert_eq!(fixture.send_reply(" Redis\n"), Err(RequestError::DuplicateReply));
}

#[test]
fn reply_to_reviewer_question_starts_fix() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture
        .finish_review(json!([{"severity": "nit", "message": "Drop v1?", "needs_person": true}]));
    fixture.send_reply("yes").unwrap();
    assert_eq!(fixture.take_state_history(), "question adopt fix");
}

#[test]
fn reply_is_delivered_to_running_child_or_starts_fix() {
    for (delivered_replies, expected_state) in [(vec![1], "gates"), (vec![], "fix")] {
        let mut fixture = UnitFixture::start_coding();
        fixture.send_reply("use Redis").unwrap();
        let steer = Effect::Steer {
            key: fixture.get_step().key,
            reply_number: 1,
            text: "use Redis".into(),
        };
        assert_eq!(fixture.effects, [steer]);
        let exit = ChildExit::Answered(json!({"handoff": {}}).to_string());
        fixture.finish_step(StepResult::Child(ChildResult {
            delivered_replies,
            ..build_child_result(exit, Some("a"))
        }));
        assert_eq!(fixture.get_state_name(), expected_state);
    }
}

#[test]
fn reply_during_squash_prevents_merge() {
    let mut fixture =
        UnitFixture::with_setup(|fixture| fixture.manual_step_kind = Some(StepKind::Squash))
            .advance_to_review();
    fixture.finish_review(json!([]));
    fixture.send_reply("wait, rename it").unwrap();
    fixture.finish_step(StepResult::Squashed(crate::ids::CommitId::new("squash")));
    assert_eq!((fixture.get_state_name(), fixture.unit.holds_merge_lock()), ("fix", false));
}

#[test]
fn stop_saves_work_for_every_child_exit() {
    let rate_limited = ChildExit::RateLimited { until: None };
    for exit in [ChildExit::Stopped, ChildExit::Blocked("no sandbox".into()), rate_limited] {
        let mut fixture = UnitFixture::start_coding();
        fixture.send_request(UnitRequest::Stop { author: USER }).unwrap();
        assert_eq!(fixture.effects, [Effect::Stop(fixture.get_step().key)]);
        fixture.finish_child(exit, Some("a"));
        assert_eq!(
            (fixture.get_state_name(), fixture.unit.get_head().unwrap().as_str()),
            ("stopped", "a")
        );
    }
}

#[test]
fn resume_continues_interrupted_unit_but_not_stopped_unit() {
    for (request, expected_state) in
        [(UnitRequest::Interrupt, "coding"), (UnitRequest::Stop { author: USER }, "stopped")]
    {
        let mut fixture = UnitFixture::start_coding();
        fixture.send_request(request).unwrap();
        fixture.finish_child(ChildExit::Stopped, Some("a"));
        fixture.apply_input(MachineInput::Resumed);
        assert_eq!(
            (fixture.get_state_name(), fixture.unit.budget_usage.crash_count),
            (expected_state, 0)
        );
    }
}

#[test]
fn done_unit_rejects_requests() {
    let mut fixture = UnitFixture::start_coding().advance_to_review();
    fixture.finish_review(json!([]));
    let stop = UnitRequest::Stop { author: USER };
    for request in
        [stop, UnitRequest::Skip, UnitRequest::Merge, UnitRequest::Reopen { author: USER }]
    {
        assert_eq!(fixture.send_request(request), Err(RequestError::AlreadyDone));
    }
}

#[test]
fn only_user_can_undo_skip_which_resets_conversation() {
    let mut fixture = UnitFixture::start_coding();
    fixture.send_request(UnitRequest::Skip).unwrap();
    let conversation_id = Some("first".into());
    fixture.finish_step(StepResult::Child(ChildResult {
        conversation_id,
        ..build_child_result(ChildExit::Stopped, Some("a"))
    }));
    assert_eq!(
        fixture.send_request(UnitRequest::Reopen { author: Author::Orchestrator }),
        Err(RequestError::AlreadyDone)
    );
    fixture.send_request(UnitRequest::Reopen { author: USER }).unwrap();
    assert_eq!((fixture.get_state_name(), fixture.unit.agent.conversation_id), ("coding", None));
}
