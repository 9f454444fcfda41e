//! The orchestrator, shadow mode and `shipctl ask`.

use serde_json::{Value, json};

use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

const ORCHESTRATOR_FLAGS: [&str; 2] = ["--composer", "orchestrator"];

/// Scripts the orchestrator to return the given actions in order, and then `done`.
fn script_actions(fixture: &ProjectFixture, actions: &[Value]) {
    let format_turn = |action: &Value| {
        let mut action = action.clone();
        action.as_object_mut().unwrap().entry("why").or_insert("It is next.".into());
        format!("result='{action}'")
    };
    let turns: Vec<_> = actions.iter().map(format_turn).chain([":".into()]).collect();
    fixture.script_agent(
        "orchestrator",
        "orchestrate",
        &turns.iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

fn start_action(unit: &str) -> Value {
    json!({"act": "start", "unit": unit})
}

fn create_action(title: &str) -> Value {
    json!({"act": "create", "title": title, "text": format!("Build the {title}.")})
}

#[test]
fn orchestrator_may_reorder_units_and_reason_is_logged() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    script_actions(
        &fixture,
        &[json!({"act": "start", "unit": "U2", "why": "U2 stands alone."}), start_action("U1")],
    );
    fixture
        .run_plan(&ORCHESTRATOR_FLAGS)
        .assert_exit_code(0)
        .assert_output_contains("U2 stands alone.");
    assert_eq!(fixture.list_landed_messages(), ["feat: build U2", "feat: build U1"]);
    fixture.run_shipctl(&["log", "U2"]).assert_output_contains("U2 stands alone.");
    let second_call = fixture.get_call("orchestrator", "orchestrate", 2);
    assert_eq!(second_call.input["units"][1]["state"]["name"], "merged");
    assert!(second_call.input["acts"].as_array().unwrap().contains(&start_action("U1")));
    assert!(
        second_call.prompt.contains("Build U1.") && second_call.prompt.contains("U2 stands alone.")
    );
}

#[test]
fn orchestrator_cannot_merge_or_declare_success() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    script_actions(&fixture, &[start_action("U1"), json!({"act": "merge", "unit": "U1"})]);
    fixture
        .run_plan(&[&ORCHESTRATOR_FLAGS[..], &["--merge", "person"]].concat())
        .assert_exit_code(3);
    assert!(fixture.list_landed_messages().is_empty());
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    fixture.run_shipctl(&["resume"]).assert_exit_code(1);
    assert_eq!(fixture.get_state("U2"), "pending");
}

#[test]
fn resume_with_hint_adds_round_after_round_limit() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.set_config("review", json!({"rounds": 0}));
    fixture.script_agent("U1", "review", &["verdict=request_changes", ":"]);
    script_actions(
        &fixture,
        &[start_action("U1"), json!({"act": "resume", "unit": "U1", "text": "Use a list."})],
    );
    fixture.run_plan(&ORCHESTRATOR_FLAGS).assert_exit_code(0);
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("Use a list."));
}

#[test]
fn two_disallowed_actions_ask_user() {
    let fixture = ProjectFixture::new(&["U1"]);
    let disallowed_action = json!({"act": "resume", "unit": "U1"});
    script_actions(&fixture, &[disallowed_action.clone(), disallowed_action, start_action("U1")]);
    fixture.run_plan(&ORCHESTRATOR_FLAGS).assert_exit_code(3).assert_output_contains("not allowed");
    assert_eq!(fixture.list_calls().len(), 2);
    fixture.run_shipctl(&["reply", "orchestrator", "Just start it."]).assert_exit_code(0);
    assert!(fixture.get_call("orchestrator", "orchestrate", 3).prompt.contains("Just start it."));
}

#[test]
fn running_units_continue_when_orchestrator_fails() {
    let fixture = ProjectFixture::new(&["U1", "U2"]);
    let start_script = r#"result='{"act":"start","unit":"U1","why":"First.","more":true}'"#;
    fixture.script_agent("orchestrator", "orchestrate", &[start_script, "exit 1"]);
    fixture.run_plan(&ORCHESTRATOR_FLAGS).assert_exit_code(3);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["merged", "pending"]);
}

#[test]
fn orchestrator_stops_at_turn_limit() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    fixture.set_config("orchestrator", json!({"turns": 1}));
    script_actions(&fixture, &[start_action("U1"), start_action("U2")]);
    fixture
        .run_plan(&ORCHESTRATOR_FLAGS)
        .assert_exit_code(3)
        .assert_output_contains("orchestrator.turns");
    assert_eq!(fixture.list_landed_messages().len(), 1);
}

#[test]
fn unplanned_unit_requires_manual_merge() {
    let fixture = ProjectFixture::new(&["U1"]);
    script_actions(&fixture, &[start_action("U1"), create_action("follow-up")]);
    fixture
        .run_plan(&ORCHESTRATOR_FLAGS)
        .assert_exit_code(3)
        .assert_output_contains("which is not in the plan");
    fixture.run_shipctl(&["resume"]).assert_exit_code(3);
    fixture.run_shipctl(&["merge", "U2"]).assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages().len(), 2);
}

#[test]
fn shadow_mode_has_no_effect_and_does_not_block() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    fixture.script_agent(
        "orchestrator",
        "orchestrate",
        &[
            r#"result='{"act":"create","title":"Extra","text":"More.","why":"It is missing."}'"#,
            "hold never",
        ],
    );
    fixture.script_agent("U1", "coding", &["touch one; hold"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE, "--composer", "shadow"]);
    wait_until("the shadow has decided", || runner.read_output().contains("It is missing."));
    fixture.release_agents();
    runner.wait().assert_exit_code(0);
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1", "feat: build U2"]);
    assert!(fixture.have_agents_exited());
}

#[test]
fn different_composer_reattaches_to_running_child() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1"]);
    script_actions(&fixture, &[start_action("U1")]);
    fixture.script_agent("U1", "coding", &["touch one; hold"]);
    let runner = fixture.spawn_shipctl(&[&["run", PLAN_FILE], &ORCHESTRATOR_FLAGS[..]].concat());
    fixture.wait_until_paused("U1", "coding");
    drop(runner);
    fixture.release_agents();
    fixture.run_plan(&["--composer", "graph"]).assert_exit_code(0);
    assert_eq!(fixture.list_calls()[1..], ["U1 coding", "U1 review", "U2 coding", "U2 review"]);
}

#[test]
fn request_is_answered_by_explorer() {
    let fixture = ProjectFixture::new(&["U1"]);
    script_actions(&fixture, &[json!({"act": "explore", "text": "Where is it retried?"})]);
    fixture.script_agent(
        "orchestrator",
        "explore",
        &[r#"touch litter; result='{"report":"In client.rs."}'"#],
    );
    let output = fixture.run_shipctl(&["ask", "where", "do we retry?"]).assert_exit_code(0);
    assert!(output.stdout.contains("In client.rs."), "{output:?}");
    assert!(fixture.get_call("orchestrator", "explore", 1).prompt.contains("Where is it retried?"));
    assert_eq!(fixture.run_git(&["branch", "--list", "plan/*"]), "");
}

#[test]
fn requests_share_history_and_can_be_saved_as_plan() {
    let fixture = ProjectFixture::new(&["U1"]);
    let (ask_action, done_action) =
        (json!({"act": "ask", "text": "In which language?"}), json!({"act": "done"}));
    script_actions(
        &fixture,
        &[ask_action, create_action("greeting"), done_action, create_action("farewell")],
    );
    fixture
        .run_shipctl(&["ask", "say hello"])
        .assert_exit_code(3)
        .assert_output_contains("In which language?");
    fixture.run_shipctl(&["ask", "French", "--merge", "runner"]).assert_exit_code(0);
    let coding_prompt = fixture.get_call("U1", "coding", 1).prompt;
    assert!(
        ["Build the greeting.", "French", "### Guards"]
            .iter()
            .all(|expected| coding_prompt.contains(expected))
    );

    fixture.run_shipctl(&["ask", "and goodbye", "--save", "saved.md"]).assert_exit_code(3);
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["merged", "person_merge"]);
    let units = fixture
        .run_shipctl(&["plan", "show", "saved.md", "--json"])
        .assert_exit_code(0)
        .parse_json()["units"]
        .take();
    assert_eq!((&units[0]["done"], &units[1]["depends_on"]), (&json!(true), &json!(["U1"])));
}
