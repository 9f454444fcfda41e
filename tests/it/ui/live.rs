//! The output of a run: at a terminal, in a pipe and as JSON.

use std::process::Stdio;

use serde_json::Value;

use super::terminal::PtySession;
use super::{CONTROL_SEQUENCES, build_question_script};
use crate::support::{BINARY, PLAN_FILE, ProjectFixture, wait_until};

const REPLY_PROMPT: &str = "Reply (empty for later)";

fn create_question_fixture() -> ProjectFixture {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.script_agent("U1", "coding", &[&build_question_script("Tabs or spaces?"), "touch one"]);
    fixture
}

fn read_replies(fixture: &ProjectFixture) -> Value {
    fixture.get_call("U1", "coding", 2).input["replies"].take()
}

#[test]
fn open_prompt_does_not_block_other_units() {
    let fixture = create_question_fixture();
    fixture.script_agent("U2", "coding", &["echo 'Edit two.txt'; hold; touch two"]);
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal
        .wait_for_text("Edit two.txt")
        .wait_for_text("U1 asks: Tabs or spaces?")
        .wait_for_text("Press Enter")
        .press_keys("\r");
    terminal.wait_for_text(REPLY_PROMPT);
    fixture.release_agents();
    wait_until("U2 has landed", || fixture.list_landed_messages().len() == 1);
    terminal.press_keys("Use spaces.\r");
    terminal.assert_exit_code(0).wait_for_text("U2 merged").wait_for_text("2 of 2 done");
    assert_eq!(read_replies(&fixture), serde_json::json!(["Use spaces."]));
}

#[test]
fn reply_from_other_process_cancels_prompt() {
    let fixture = create_question_fixture();
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text(REPLY_PROMPT).press_keys("Use ta");
    fixture.run_shipctl(&["reply", "U1", "Use spaces."]).assert_exit_code(0);
    terminal.assert_exit_code(0).wait_for_text("needs no answer here");
    assert_eq!(read_replies(&fixture), serde_json::json!(["Use spaces."]));
}

#[test]
fn empty_reply_and_ctrl_c_leave_question_open() {
    for (key, code) in [("\r", 3), ("\x03", 130)] {
        let fixture = create_question_fixture();
        let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
        terminal.wait_for_text(REPLY_PROMPT).press_keys(key);
        terminal.assert_exit_code(code).wait_for_text("shipctl reply U1");
        assert_eq!(fixture.get_state("U1"), "question");
    }
}

#[test]
fn run_without_merge_permission_offers_integration() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.set_config("merge", Value::Null);
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text("Run with --integrate?").press_keys("\x03");
    terminal.assert_exit_code(130);
    assert!(fixture.list_calls().is_empty());

    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text("Run with --integrate?").press_keys("y");
    terminal.assert_exit_code(3).wait_for_text("git merge --squash plan/widget/all");
    assert!(
        fixture.list_landed_messages().is_empty()
            && fixture.read_file_at("plan/widget/all", "U2.txt").is_some()
    );
}

#[test]
fn merge_prompt_ignores_typeahead() {
    let mut fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.set_config("merge", Value::Null);
    fixture.script_agent("U2", "coding", &["hold; touch two"]);
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text("Run with --integrate?").press_keys("n");
    terminal.wait_for_text("Merge U1 into main?").press_keys("y");
    fixture.wait_until_paused("U2", "coding");
    terminal.write_input("yyy\r");
    terminal.wait_for_text("yyy");
    fixture.release_agents();
    terminal.wait_for_text("Merge U2 into main?").press_keys("\r");
    terminal.assert_exit_code(3).wait_for_text("shipctl merge U2");
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1"]);
}

#[test]
fn prompt_retries_blocked_unit() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("setup", vec![format!("test -e {}/go", fixture.script_directory.display())]);
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text("is blocked").wait_for_text("Later").press_keys("\r");
    terminal.wait_for_text_count("Later", 2);
    fixture.release_agents();
    terminal.press_keys("\r");
    terminal.assert_exit_code(0);
}

#[test]
fn table_fits_screen_and_strips_control_sequences() {
    let ids: Vec<_> = (1..=50)
        .map(|number| format!("U{number}{}", if number < 50 { " U50" } else { "" }))
        .collect();
    let fixture = ProjectFixture::new(&ids.iter().map(String::as_str).collect::<Vec<_>>());
    fixture.script_agent(
        "U50",
        "coding",
        &[r"printf '\033[2J\033]0;owned\007Edit 長い%0200d\n' 0; hold"],
    );
    let mut terminal = PtySession::start(&fixture, &["run", PLAN_FILE]);
    terminal.wait_for_text("Edit 長い").wait_for_text("49 not started").write_input("\x03");
    let raw = terminal.assert_exit_code(130).wait_for_text("shipctl resume").get_raw_output();

    assert!(!raw.contains("[2J") && !raw.contains("\x1b]"), "{raw:?}");
    assert!(!regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(&raw), "NO_COLOR is set");
    // Each frame is cleared by moving up over it.
    let cursor_up_pattern = regex::Regex::new("\x1b\\[([0-9]+)A").unwrap();
    let max_frame_height = cursor_up_pattern
        .captures_iter(&raw)
        .map(|capture| capture[1].parse::<usize>().unwrap())
        .max();
    assert!((10..24).contains(&max_frame_height.unwrap()), "{max_frame_height:?}");
    let activity_row =
        regex::Regex::new("  . U50 [^…\r\n]*Edit 長い0*…").unwrap().find(&raw).unwrap();
    assert_eq!(console::measure_text_width(activity_row.as_str()), 80);
}

#[test]
fn log_lines_appear_above_table_and_wait_for_open_dialog() {
    let fixture = create_question_fixture();
    fixture.script_agent("U2", "coding", &["echo 'Edit two.txt'; hold; touch two"]);
    let mut terminal = PtySession::start(&fixture, &["-v", "run", PLAN_FILE]);
    terminal.wait_for_text("Press Enter").press_keys("\r");
    terminal.wait_for_text(REPLY_PROMPT);
    fixture.release_agents();
    wait_until("U2 has landed", || fixture.list_landed_messages().len() == 1);
    let output = terminal.get_raw_output();
    let (_, after_prompt) = output.split_once(REPLY_PROMPT).unwrap();
    assert!(!after_prompt.contains("DEBUG"), "{after_prompt}");

    terminal.press_keys("Use spaces.\r");
    let output = terminal.assert_exit_code(0).get_raw_output();
    assert!(output.split_once(REPLY_PROMPT).unwrap().1.contains("DEBUG"), "{output}");
    // A log line starts a terminal line: only cursor movement may precede its timestamp.
    let appended_line = regex::Regex::new(r"[^\r\n]\d{4}-\d\d-\d\dT\S+ +DEBUG").unwrap();
    assert!(!appended_line.is_match(&console::strip_ansi_codes(&output)), "{output}");
}

#[test]
fn piped_output_has_no_control_sequences() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.script_agent(
        "U1",
        "coding",
        &[&build_question_script(&format!("Which?{CONTROL_SEQUENCES}\\n    shipctl skip U1"))],
    );
    let output = fixture
        .run_plan(&[])
        .assert_exit_code(3)
        .assert_output_contains("U1 coding")
        .assert_output_contains("│ Which?<img");
    for text in [output.stdout, output.stderr, fixture.run_shipctl(&["log", "U1"]).stdout] {
        assert!(!text.contains(['\x1b', '\x07', '\r', '\u{202e}']), "{text:?}");
        assert!(!text.lines().any(|line| line.trim().starts_with("shipctl skip")), "{text}");
    }
}

#[test]
fn json_output_contains_only_ledger_events() {
    let fixture = ProjectFixture::new(&["U1"]);
    let output = fixture.run_plan(&["--json"]).assert_exit_code(0);
    let events: Vec<Value> =
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq && event["unit"] == "U1")
    );
    assert_eq!(events.last().unwrap()["state"]["name"], "merged");
    assert_eq!(fixture.run_shipctl(&["log", "--json"]).stdout.lines().count(), events.len());
}

#[test]
fn closed_output_does_not_change_exit_code() {
    let fixture = ProjectFixture::new(&["U1"]);
    let commands: [&[&str]; 5] = [
        &["run", PLAN_FILE, "--json"],
        &["resume"],
        &["status"],
        &["log", "U1"],
        &["report", "-o", "-"],
    ];
    for args in commands {
        let create_closed_pipe = || Stdio::from(std::io::pipe().unwrap().1);
        let status = fixture
            .build_command(BINARY)
            .args(args)
            .stdout(create_closed_pipe())
            .stderr(create_closed_pipe())
            .status();
        assert_eq!(status.unwrap().code(), Some(0), "{args:?}");
    }
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1"]);
}
