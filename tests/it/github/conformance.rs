//! Checks shipctl and its fake server against GitHub's OpenAPI description and the `emulate`
//! package. `.ci/github` installs both and runs these tests.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::fake::TRAFFIC_LOG_VARIABLE;
use super::{add_origin, write_executable};
use crate::support::{CommandOutput, ProjectFixture};

/// Builds the command that runs `script` from this directory, with the packages that `.ci/github`
/// installed.
fn build_node_command(script: &str) -> Command {
    let tools_directory =
        std::env::var_os("SHIPCTL_GITHUB_TOOLS").expect("run this through .ci/github");
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/github").join(script));
    node.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(tools_directory);
    node
}

#[test]
#[ignore = "needs Node and @octokit/openapi; .ci/github runs it"]
fn fake_server_traffic_matches_openapi_description() {
    let traffic_log = tempfile::NamedTempFile::new().unwrap();
    let mut suite = Command::new(std::env::current_exe().unwrap());
    CommandOutput::from_command(
        suite
            .args(["github::", "--skip", "crash_sweep"])
            .env(TRAFFIC_LOG_VARIABLE, traffic_log.path()),
    )
    .assert_exit_code(0);
    print!(
        "{}",
        CommandOutput::from_command(build_node_command("openapi.cjs").arg(traffic_log.path()))
            .assert_exit_code(0)
            .stdout
    );

    let invalid_exchanges = [
        json!({"method": "PUT", "path": "/repos/a/b/pulls/1/merge", "query": "",
            "request": {"head": "abc"}, "status": 200, "response": {"merged": "yes"}}),
        json!({"method": "GET", "path": "/repos/a/b/pulls", "query": "branch=x", "status": 418}),
    ];
    std::fs::write(traffic_log.path(), invalid_exchanges.map(|line| format!("{line}\n")).concat())
        .unwrap();
    let output =
        CommandOutput::from_command(build_node_command("openapi.cjs").arg(traffic_log.path()))
            .assert_exit_code(1);
    output
        .assert_output_contains("request must NOT have")
        .assert_output_contains("must be boolean")
        .assert_output_contains("parameter branch")
        .assert_output_contains("418");
}

#[test]
#[ignore = "needs Node and emulate; .ci/github runs it"]
fn two_units_land_through_the_emulate_package() {
    let mut project = ProjectFixture::new(&["U1", "U2 U1"]);
    let bare_path = add_origin(&project);
    let mut bridge = build_node_command("emulate.cjs");
    bridge.arg(&bare_path).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut bridge = bridge.spawn().unwrap();
    let mut api_url = String::new();
    BufReader::new(bridge.stdout.take().unwrap()).read_line(&mut api_url).unwrap();
    let api_url = api_url.trim();
    let call_api = |token: &str, path: &str, body: Option<Value>| {
        let mut node = build_node_command("emulate.cjs");
        node.args(["call", &format!("{api_url}/repos/bot/app/{path}"), token]);
        CommandOutput::from_command(node.args(body.map(|body| body.to_string())))
            .assert_exit_code(0)
            .parse_json()
    };
    write_executable(&project.root.join("bin/gh"), "echo bot");
    let path = format!("{}/bin:{}", project.root.display(), std::env::var("PATH").unwrap());
    project.repo.env.insert("PATH".into(), path.into());
    project.set_config("github", json!({"repo": "bot/app", "api": api_url}));
    let review_with_question =
        r#"findings='{"severity":"major","message":"Which colour?","needs_person":true}'"#;
    project.script_agent("U1", "review", &[review_with_question, ""]);

    project.run_plan(&[]).assert_exit_code(3).assert_output_contains("Which colour?");
    call_api("outsider", "issues/1/comments", Some(json!({"body": "Red."})));
    call_api("writer", "issues/1/comments", Some(json!({"body": "Blue."})));
    project.run_plan(&[]).assert_exit_code(3).assert_output_contains("require approval");
    assert_eq!(project.get_call("U1", "fix", 1).input["replies"], json!(["Blue."]));
    call_api("writer", "pulls/1/reviews", Some(json!({"event": "APPROVE"})));
    project.run_plan(&[]).assert_exit_code(3);
    call_api("writer", "pulls/2/reviews", Some(json!({"event": "APPROVE"})));
    project.run_plan(&[]).assert_exit_code(0);

    let log_args = ["--git-dir", bare_path.to_str().unwrap(), "log", "--format=%s", "start..main"];
    assert_eq!(project.run_git(&log_args), "feat: build U2\nfeat: build U1");
    let count_own_items = |path| {
        let items = call_api("bot", path, None);
        items.as_array().unwrap().iter().filter(|item| item["user"]["login"] == "bot").count()
    };
    let routes = [
        "pulls?state=all",
        "pulls/1/reviews",
        "pulls/2/reviews",
        "issues/1/comments",
        "issues/2/comments",
    ];
    assert_eq!(routes.map(count_own_items), [2, 2, 1, 3, 1]);
    drop(bridge.stdin.take());
    bridge.wait().unwrap();
}
