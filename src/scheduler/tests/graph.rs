use std::time::Duration;

use super::fixture::{SchedulerFixture, build_plan_summary};
use crate::ids::UnitId;
use crate::model::ChildExit;
use crate::scheduler::Composer::Graph;
use crate::scheduler::{RunCommand, RunResult};
use crate::unit::tests::USER;
use crate::unit::{MachineInput, MergePermission, RequestError, UnitRequest};

#[test]
fn ready_units_start_by_critical_path_up_to_job_limit() {
    let mut fixture = SchedulerFixture::new(Graph, 2, &["None", "None", "None", "U3"]);
    assert_eq!(fixture.format_states(), "coding pending coding pending");
    fixture.advance_through_review("U3");
    assert_eq!(fixture.format_states(), "coding coding merged pending");
}

#[test]
fn waiting_for_user_frees_job_slot_but_blocks_dependents() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None", "U1", "None"]);
    fixture.get_repository("U1").snapshot.merge_permission =
        MergePermission::User("manual merge".into());
    fixture.advance_through_review("U1");
    fixture.advance_through_review("U3");
    assert_eq!(fixture.format_states(), "person_merge pending merged");
    assert_eq!(
        (fixture.scheduler.is_active(), fixture.scheduler.get_run_result()),
        (false, RunResult::NeedsUser)
    );

    fixture.send_request("U1", UnitRequest::Merge).unwrap();
    fixture.advance_through_review("U2");
    assert_eq!(fixture.scheduler.get_run_result(), RunResult::Done);
}

#[test]
fn failed_unit_blocks_dependents_until_skipped() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None", "U1"]);
    fixture.finish_child("U1", ChildExit::TimedOut);
    assert_eq!(
        (fixture.format_states().as_str(), fixture.scheduler.get_run_result()),
        ("budget pending", RunResult::Failed)
    );
    fixture.send_request("U1", UnitRequest::Skip).unwrap();
    assert_eq!(fixture.format_states(), "skipped coding");
}

#[test]
fn undoing_skip_blocks_pending_dependents_again() {
    let reply = UnitRequest::Reply { author: USER, text: "go on".into() };
    for reopen in [UnitRequest::Reopen { author: USER }, reply] {
        let mut fixture = SchedulerFixture::new(Graph, 1, &["None", "U1", "U1"]);
        fixture.finish_child("U1", ChildExit::TimedOut);
        fixture.send_request("U1", UnitRequest::Skip).unwrap();
        fixture.scheduler.settings_mut().jobs = 3;
        fixture.send_request("U1", reopen).unwrap();
        assert_eq!(fixture.format_states(), "coding coding pending");
        fixture.advance_through_review("U1");
        assert_eq!(fixture.format_states(), "merged coding coding");
        assert_eq!(
            fixture.send_request("U1", UnitRequest::Reopen { author: USER }),
            Err(RequestError::AlreadyDone)
        );
    }
}

#[test]
fn unit_skipped_before_start_is_pending_after_reopen() {
    let mut fixture = SchedulerFixture::new(Graph, 2, &["None", "U1"]);
    fixture.send_request("U2", UnitRequest::Skip).unwrap();
    fixture.send_request("U2", UnitRequest::Reopen { author: USER }).unwrap();
    assert_eq!(fixture.format_states(), "coding pending");
    fixture.advance_through_review("U1");
    assert_eq!(fixture.format_states(), "merged coding");
}

#[test]
fn unit_marked_done_reopens_only_after_mark_is_removed() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None"]);
    fixture.finish_child("U1", ChildExit::TimedOut);
    fixture.scheduler.set_plan(build_plan_summary(&["None\n- **Status**: done"]), fixture.now);
    assert_eq!(
        fixture.send_request("U1", UnitRequest::Reopen { author: USER }),
        Err(RequestError::MarkedDone)
    );
    fixture.scheduler.set_plan(build_plan_summary(&["None"]), fixture.now);
    fixture.send_request("U1", UnitRequest::Reopen { author: USER }).unwrap();
    assert_eq!(fixture.format_states(), "coding");
}

#[test]
fn deferred_dependency_raises_question() {
    let fixture = SchedulerFixture::new(Graph, 1, &["None\n- **Status**: deferred", "U1"]);
    assert_eq!(fixture.format_states(), "pending question");
}

#[test]
fn marking_done_skips_only_idle_units() {
    let mut fixture = SchedulerFixture::new(Graph, 2, &["None", "None"]);
    fixture.finish_child("U1", ChildExit::TimedOut);
    fixture.scheduler.set_plan(build_plan_summary(&["None\n- **Status**: done"; 2]), fixture.now);
    assert_eq!(fixture.format_states(), "skipped coding");
}

#[test]
fn one_rate_limit_pauses_every_unit_on_that_agent() {
    let mut fixture = SchedulerFixture::new(Graph, 2, &["None"; 3]);
    let until = fixture.now + Duration::from_hours(2);
    fixture.finish_child("U1", ChildExit::RateLimited { until: Some(until) });
    fixture.finish_child("U2", ChildExit::Crashed("killed".into()));
    assert_eq!(fixture.format_states(), "rate_limit rate_limit pending");
    assert_eq!(fixture.scheduler.get_next_deadline(), Some(until));

    fixture.now = until;
    fixture.run_until_idle();
    assert_eq!(fixture.format_states(), "coding coding pending");
}

#[test]
fn rejected_credentials_close_admission() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None"; 2]);
    fixture.finish_child("U1", ChildExit::Refused("log in again".into()));
    assert_eq!(fixture.format_states(), "refused pending");
}

#[test]
fn unit_stopped_before_start_keeps_replies_when_reopened() {
    let mut fixture = SchedulerFixture::new(Graph, 2, &["None", "U1"]);
    let reply = |text: &str| UnitRequest::Reply { author: USER, text: text.into() };
    fixture.send_request("U2", reply("use Redis")).unwrap();
    fixture.send_request("U2", UnitRequest::Stop { author: USER }).unwrap();
    assert_eq!(fixture.send_request("U2", reply("use Redis")), Err(RequestError::DuplicateReply));
    assert_eq!(fixture.format_states(), "coding stopped");
    fixture.send_request("U2", reply("go on")).unwrap();
    assert_eq!(fixture.format_states(), "coding pending");
    fixture.advance_through_review("U1");
    assert_eq!(fixture.scheduler.units[&UnitId::new("U2")].get_replies()[0].text, "use Redis");
}

#[test]
fn stop_all_closes_admission() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None"; 2]);
    fixture.send_command(RunCommand::StopAll).unwrap();
    fixture.finish_child("U1", ChildExit::Stopped);
    assert_eq!(fixture.format_states(), "stopped pending");
}

#[test]
fn poll_result_after_interrupt_starts_no_child() {
    let mut fixture = SchedulerFixture::new(Graph, 1, &["None"]);
    fixture.get_repository("U1").snapshot.merge_permission =
        MergePermission::User("manual merge".into());
    fixture.advance_through_review("U1");
    fixture.scheduler.interrupt_run(fixture.now);
    assert_eq!(fixture.scheduler.get_next_deadline(), None);

    fixture.get_repository("U1").move_branch("theirs");
    let poll_result = MachineInput::Polled(Box::new(fixture.get_repository("U1").snapshot.clone()));
    fixture.scheduler.apply_input(&UnitId::new("U1"), poll_result, fixture.now);
    fixture.run_until_idle();
    assert_eq!(
        (fixture.format_states().as_str(), fixture.scheduler.get_run_result()),
        ("interrupted", RunResult::Interrupted)
    );
}

#[test]
fn unit_id_lookup_ignores_case_prefix_and_leading_zeros() {
    let plan = build_plan_summary(&["None", "None"]);
    for input in ["U1", "u1", "1", "U01"] {
        assert_eq!(plan.find_unit(input).unwrap().id, UnitId::new("U1"), "{input}");
    }
    assert_eq!(plan.find_unit("U10"), None);
}
