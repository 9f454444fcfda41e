//! `status`, `log` and the final summary of a run.

use serde_json::Value;

use super::build_question_script;
use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

#[test]
fn status_lists_user_actions_first() {
    let mut fixture = ProjectFixture::new(&["U1", "U2", "U3", "U4 U2 U3"]);
    fixture.set_config("review", serde_json::json!({"rounds": 0}));
    fixture.script_agent(
        "U2",
        "review",
        &[r#"findings='{"severity":"major","message":"It leaks."}'"#],
    );
    fixture.script_agent("U3", "coding", &[&build_question_script("Tabs or spaces?")]);
    fixture.run_plan(&[]).assert_exit_code(1);
    let time_pattern = regex::Regex::new(r" *<?\d+s\b").unwrap();
    let commit_pattern = regex::Regex::new("as [0-9a-f]{8}").unwrap();
    let status = fixture.run_shipctl(&["status"]).assert_exit_code(0).stdout;
    insta::assert_snapshot!(commit_pattern.replace(&time_pattern.replace_all(&status, " TIME"), "as COMMIT"), @r#"
    Needs you
      ? U3 (Part 3) asks
        │ Tabs or spaces?
        shipctl reply U3 "your answer"

      ✗ U2 (Part 2) reached the fix round limit after 0 rounds
        │ still open after 0 fixes: It leaks.
        shipctl log U2
        shipctl reply U2 "what to do"

    Widget
    widget → main · no runner is live

      ✓ U1  Part 1  merged TIME  as COMMIT
      ✗ U2  Part 2  round_cap TIME  still open after 0 fixes: It leaks.
      ? U3  Part 3  question TIME  Tabs or spaces?
      ○ U4  Part 4  pending         needs U2, U3

      1 of 4 done · 1 waiting for you · 1 not done · 1 not started · TIME of work
    "#);
    fixture
        .run_shipctl(&["status", "u2"])
        .assert_output_contains("Open findings\n  │ F1 major: It leaks.");
    let plan = &fixture.run_shipctl(&["status", "--json"]).parse_json()["plans"][0];
    assert_eq!(plan["next"][0]["commands"][0], r#"shipctl reply U3 "your answer""#);
}

#[test]
fn status_shows_child_activity_and_runner_liveness() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["echo 'Edit one.txt'; hold; touch one"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("status shows it", || {
        fixture.run_shipctl(&["status"]).stdout.contains("Edit one.txt")
    });
    assert!(
        !fixture
            .run_shipctl(&["status"])
            .assert_output_contains("a runner is live")
            .stdout
            .contains("Needs you")
    );
    fixture.run_shipctl(&["status", "U1"]).assert_output_contains("runs on   this machine");
    drop(runner);
    fixture
        .run_shipctl(&["status"])
        .assert_output_contains("No runner is live, and U1 did not finish")
        .assert_output_contains("shipctl resume");
    fixture.release_agents();
    fixture.run_shipctl(&["resume"]).assert_exit_code(0);
}

/// A `command` agent reports no usage, so the test writes usage into the ledger.
#[test]
fn status_sums_usage_and_marks_unknown_prices() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let ledger = rusqlite::Connection::open(fixture.path.join(".git/shipctl/ledger.db")).unwrap();
    for (id, usage) in [
        ("U1", r#"{"input_tokens":40000,"output_tokens":2000,"usd":1.5,"billed_usd":1.5}"#),
        ("U2", r#"{"cached_tokens":8000,"unpriced":true}"#),
    ] {
        let sql = "UPDATE units SET record = json_set(record, '$.usage', json(?)) WHERE id = ?";
        ledger.execute(sql, [usage, id]).unwrap();
    }
    (fixture
        .run_shipctl(&["status"])
        .assert_output_contains("42k tok    $1.50")
        .assert_output_contains("8k tok  unknown"))
    .assert_output_contains("50k tokens · $1.50 and calls of unknown price");
    fixture
        .run_shipctl(&["status", "U2"])
        .assert_output_contains("0 in, 8k cached, 0 out")
        .assert_output_contains("cost unknown");
    fixture
        .run_shipctl(&["report", "-o", "-"])
        .assert_output_contains("$1.50 and calls of unknown price");
}

#[test]
fn log_follow_prints_each_line_once_until_unit_ends() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["echo first; hold; echo second; touch one"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    let follower = fixture.spawn_shipctl(&["log", "U1", "--follow"]);
    wait_until("it shows the first line", || follower.read_output().contains("first"));
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    let follow_output = follower
        .wait()
        .assert_exit_code(0)
        .assert_output_contains("second")
        .assert_output_contains("merged as");
    assert_eq!(follow_output.stdout, fixture.run_shipctl(&["log", "U1"]).stdout);
}

#[test]
fn log_truncates_long_output_unless_full() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent("U1", "coding", &["seq -f 'line %g.' 100; touch one"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let brief = fixture
        .run_shipctl(&["log", "U1"])
        .assert_output_contains("70 earlier lines")
        .assert_output_contains("line 71.")
        .stdout;
    assert!(!brief.contains("line 70.") && !brief.contains("adopt"));
    fixture
        .run_shipctl(&["log", "U1", "--full"])
        .assert_output_contains("line 1.")
        .assert_output_contains("adopt");
    let json = fixture.run_shipctl(&["log", "U1", "--json"]).stdout;
    let lines = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let is_output =
        |line: &Value| line["event"] == "activity" && line["activity"]["type"] == "output";
    assert_eq!(lines.filter(is_output).count(), 100);
}

#[test]
fn summary_lists_orchestrator_reordering_and_unstarted_units() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    let actions = [
        r#"result='{"act":"start","unit":"U2","why":"It stands alone."}'"#,
        r#"result='{"act":"done","why":"U1 is not needed."}'"#,
    ];
    fixture.script_agent("orchestrator", "orchestrate", &actions);
    let summary = fixture.run_plan(&["--composer", "orchestrator"]).assert_exit_code(1).stdout;
    for expected in [
        "U2 started before U1: It stands alone.",
        "The orchestrator says\n  │ U1 is not needed.",
        "not picked by the orchestrator",
    ] {
        assert!(summary.contains(expected), "{summary}");
    }
    fixture
        .run_shipctl(&["log", "orchestrator"])
        .assert_output_contains("It stands alone.")
        .assert_output_contains("U1 is not needed.");
    let json = fixture.run_shipctl(&["log", "orchestrator", "--json"]).stdout;
    let mut events = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let last = events.rfind(|event| event["event"] == "decision").unwrap();
    assert_eq!([&last["unit"], &last["result"]["act"]], ["orchestrator", "done"]);
}

#[test]
fn summary_includes_explorer_report_and_shadow_differences() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    let actions = [
        r#"result='{"act":"explore","text":"Where are retries?","why":"It is a question."}'"#,
        ":",
        r#"result='{"act":"start","unit":"U2","why":"It matters most."}'"#,
    ];
    fixture.script_agent("orchestrator", "orchestrate", &actions);
    fixture.script_agent("orchestrator", "explore", &[r#"result='{"report":"In the client."}'"#]);
    let answer = fixture.run_shipctl(&["ask", "Where are retries?"]).assert_exit_code(0).stdout;
    assert!(answer.starts_with("Explored: Where are retries?\n  │ In the client."), "{answer}");

    fixture.script_agent("U1", "coding", &["hold on; touch one"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--composer", "shadow", "--jobs", "1"]);
    wait_until("the shadow has decided", || runner.read_output().contains("It matters most."));
    std::fs::write(fixture.script_directory.join("on"), "").unwrap();
    let summary = runner.wait().assert_exit_code(0).stdout;
    assert!(summary.contains("The graph started U1. The shadow chose `start U2`"), "{summary}");
}
