//! Tests of questions, answers and reviews by users.

use super::fake::{InjectedFault, TOKEN_USER};
use super::{GithubFixture, REVIEW_WITH_ONE_FINDING};

const REVIEW_WITH_QUESTION: [&str; 2] =
    [r#"findings='{"severity":"major","message":"Which colour?","needs_person":true}'"#, ""];

fn create_fixture_with_question() -> GithubFixture {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "review", &REVIEW_WITH_QUESTION);
    fixture.script_agent("U1", "fix", &["echo colour >>U1.txt"]);
    fixture
}

#[test]
fn only_user_with_write_access_answers_question() {
    let fixture = create_fixture_with_question();
    fixture.lock_state().page_size = 2;
    fixture.run_plan(&[]).assert_exit_code(3);
    let question = fixture.lock_state().find_own_comments(1, "Which colour?").remove(0);
    for user in ["reader", "outsider", "helper[bot]"] {
        fixture.lock_state().add_comment(1, user, "UNTRUSTED");
        fixture.lock_state().add_review(1, user, "COMMENTED", "UNTRUSTED");
        fixture.lock_state().add_line_comment("UNTRUSTED");
    }
    fixture.lock_state().add_review(1, "reader", "CHANGES_REQUESTED", "UNTRUSTED");
    fixture.lock_state().add_review(1, TOKEN_USER, "PENDING", "UNTRUSTED");
    fixture.run_plan(&[]).assert_exit_code(3);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);

    // The token's own user, quoting the question with its marker.
    let answer = format!("> {}\r\n\r\nBlue.", question.lines().next().unwrap());
    fixture.lock_state().add_comment(1, TOKEN_USER, &answer);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
    let prompt = fixture.get_call("U1", "fix", 1).prompt;
    assert!(prompt.contains("Blue.") && !prompt.contains("UNTRUSTED"));
    assert_eq!(fixture.lock_state().find_own_comments(1, "### Question").len(), 1);
}

#[test]
fn answer_from_cli_and_comment_resumes_unit_once() {
    let fixture = create_fixture_with_question();
    fixture.script_agent("U1", "fix", &["hold; echo colour >>U1.txt"]);
    let run = fixture.start_run_with_wait();
    fixture.wait_until_waiting("U1", "question", "Which colour?");
    fixture.run_shipctl(&["reply", "U1", "Blue."]).assert_exit_code(0);
    fixture.wait_until_paused("U1", "fix");
    fixture.lock_state().add_comment(1, "writer", "Blue.");
    fixture.release_agents();
    run.wait().assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
}

#[test]
fn comment_before_question_is_delivered_but_is_not_the_answer() {
    let fixture = create_fixture_with_question();
    fixture.server.inject_fault_once("POST /reviews", |state| {
        state.add_comment(1, "writer", "Mind the spelling.");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("Which colour?");
    fixture.lock_state().add_comment(1, "writer", "Blue.");
    fixture.run_plan(&[]).assert_exit_code(0);
    let replies = fixture.get_call("U1", "fix", 1).input["replies"].take();
    assert_eq!(replies, serde_json::json!(["Blue.", "Mind the spelling."]));
}

#[test]
fn member_is_untrusted_if_permissions_are_unreadable() {
    let fixture = create_fixture_with_question();
    fixture.lock_state().denied_paths.push(("/permission", 403));
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.lock_state().add_comment(1, "reader", "Blue.");
    fixture.run_plan(&[]).assert_exit_code(3);
    fixture.lock_state().add_comment(1, TOKEN_USER, "Green.");
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.get_call("U1", "fix", 1).input["replies"], serde_json::json!(["Green."]));
}

#[test]
fn requested_changes_become_findings_and_block_merge() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "fix", &["echo better >>U1.txt"]);
    fixture.server.inject_fault_once("POST /reviews", |state| {
        state.add_review(1, "writer", "CHANGES_REQUESTED", "Cover the empty case.");
        state.add_line_comment("Rename this.");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("writer requested changes");
    let findings = fixture.get_call("U1", "fix", 1).input["findings"].take();
    let messages: Vec<_> =
        findings.as_array().unwrap().iter().map(|finding| &finding["message"]).collect();
    assert_eq!(messages, ["Cover the empty case.", "U1.txt:1: Rename this."]);
    fixture.lock_state().add_review(1, "writer", "APPROVED", "Thanks.");
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review", "U1 fix", "U1 review"]);
}

#[test]
fn all_change_requests_since_last_approval_are_delivered() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "fix", &["echo better >>U1.txt"]);
    fixture.server.inject_fault_once("POST /reviews", |state| {
        state.add_review(1, "writer", "CHANGES_REQUESTED", "Withdrawn.");
        state.add_review(1, "writer", "APPROVED", "");
        state.add_review(1, "writer", "CHANGES_REQUESTED", "First.");
        state.add_review(1, "writer", "CHANGES_REQUESTED", "Second.");
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("writer requested changes");
    let findings = fixture.get_call("U1", "fix", 1).input["findings"].take();
    let messages: Vec<_> =
        findings.as_array().unwrap().iter().map(|finding| &finding["message"]).collect();
    assert_eq!(messages, ["First.", "Second."]);
}

#[test]
fn untrusted_pull_request_text_reaches_no_prompt_or_commit() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
    fixture.script_agent("U1", "fix", &["echo limit >U1.txt"]);
    fixture.lock_state().push_commit("topic", "upstream.txt", "upstream");
    fixture.lock_state().push_commit("topic", "more.txt", "more");
    fixture.lock_state().open_pull_request("topic", "UNTRUSTED", "UNTRUSTED").author =
        Some("reader");
    fixture.run_shipctl(&["run", "--pr", "1", "--merge", "runner"]).assert_exit_code(0);
    for call in [fixture.get_call("U1", "review", 1), fixture.get_call("U1", "fix", 1)] {
        assert!(!format!("{} {}", call.prompt, call.input).contains("UNTRUSTED"));
    }
    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["Add upstream.txt"]);
    assert!(
        state.pull_requests[0].title == "UNTRUSTED"
            && state.pull_requests[0].body.starts_with("UNTRUSTED\n")
    );
}

#[test]
fn marker_copied_by_untrusted_user_does_not_suppress_comment() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let handoff = fixture.lock_state().comments.remove(0).body;
    fixture.lock_state().add_comment(1, "outsider", &handoff);
    std::fs::remove_dir_all(fixture.path.join(".git/shipctl")).unwrap();
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().find_own_comments(1, "Handoff").len(), 1);
}
