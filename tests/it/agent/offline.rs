//! Tests that need no real CLI: the hook command, billing source detection and `doctor`.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{BINARY, CommandOutput, TestRepo};

/// Creates a repository whose `PATH` starts with a stub for the agent `name`, which runs `script`.
fn create_repo_with_stub_agent(name: &str, script: &str) -> TestRepo {
    let mut repo = TestRepo::new();
    let program = repo.root.join("bin").join(name);
    repo.write_file(&program, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", repo.root.join("bin").display(), repo.env["PATH"].display());
    repo.env.insert("PATH".into(), path.into());
    let config = format!("agent: {name}\n");
    repo.commit_files("Start", &[(".shipctl.yml", &config), ("plan.md", "### U1. Greet\n")]);
    repo
}

#[test]
fn hook_without_response_blocks_tool_call() {
    let supervisor = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = supervisor.local_addr().unwrap().port().to_string();
    std::thread::spawn(move || drop(supervisor.accept()));
    let mut repo = TestRepo::new();
    repo.env.remove("PATH");
    CommandOutput::from_command(repo.build_command(BINARY).args(["tool-hook", &port, "token"]))
        .assert_exit_code(2)
        .assert_output_contains("is refused");
}

#[test]
fn unknown_event_and_non_json_line_are_logged_and_ignored() {
    let result = json!({"handoff": {}, "question": "Which greeting?"});
    let result_event = json!({"type": "result", "subtype": "success", "is_error": false, "structured_output": result});
    let script = format!(
        "echo '{{\"type\":\"novelty\"}}'; echo '[1]'; echo not json; echo '{result_event}'; cat >/dev/null"
    );
    let mut repo = create_repo_with_stub_agent("claude", &script);
    repo.env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), "dummy".into());
    repo.run_shipctl(&["run", "plan.md"])
        .assert_exit_code(3)
        .assert_output_contains("Which greeting?");
    let log = repo.run_shipctl(&["log", "U1"]).stdout;
    assert!(log.contains("unknown event") && log.contains("novelty") && log.contains("not json"));
}

#[test]
fn claude_billing_source_matches_user_configuration() {
    let mut repo = create_repo_with_stub_agent("claude", "echo 2.0.1");
    let home = repo.root.join("home");
    repo.run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains("claude auth login")
        .assert_output_contains("older than the tested");
    repo.write_file(
        home.join(".claude/.credentials.json"),
        r#"{"claudeAiOauth": {"accessToken": "a"}}"#,
    );
    repo.env.insert("ANTHROPIC_API_KEY".into(), " ".into());
    repo.run_shipctl(&["doctor"]).assert_exit_code(0).assert_output_contains("your subscription");
    repo.env.insert("ANTHROPIC_API_KEY".into(), "dummy-key".into());
    let output =
        repo.run_shipctl(&["doctor"]).assert_output_contains("the API key in ANTHROPIC_API_KEY");
    assert!(!output.stdout.contains("dummy-key"));
    repo.write_file(
        home.join(".claude.json"),
        r#"{"customApiKeyResponses": {"rejected": ["dummy-key"]}}"#,
    );
    repo.run_shipctl(&["doctor"]).assert_output_contains("your subscription");
    let settings = home.join(".claude/settings.json");
    repo.write_file(
        &settings,
        "\u{feff}{\"model\": \"opus\",\r\n\"env\": {\"CLAUDE_CODE_USE_BEDROCK\": 1}}",
    );
    repo.run_shipctl(&["doctor"]).assert_output_contains("opus, billed to Amazon Bedrock");
    repo.write_file(&settings, "{\n,}");
    repo.run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains("settings.json is not JSON")
        .assert_output_contains("line 2");
}

#[test]
fn codex_login_takes_precedence_over_openai_api_key() {
    let mut repo = create_repo_with_stub_agent("codex", "echo codex-cli 99.0.0");
    let config_directory = repo.root.join("home/.codex");
    repo.env.insert("OPENAI_API_KEY".into(), "dummy".into());
    repo.run_shipctl(&["doctor"])
        .assert_exit_code(0)
        .assert_output_contains("codex 99.0.0")
        .assert_output_contains("OPENAI_API_KEY");
    repo.write_file(config_directory.join("config.toml"), "cli_auth_credentials_store = 'keyring'");
    repo.run_shipctl(&["doctor"]).assert_exit_code(1).assert_output_contains("keyring");
    repo.write_file(config_directory.join("auth.json"), r#"{"tokens": {"access_token": "a"}}"#);
    repo.run_shipctl(&["doctor"]).assert_exit_code(0).assert_output_contains("your subscription");
    repo.write_file(
        config_directory.join("config.toml"),
        "experimental_bearer_token = dummy-secret",
    );
    let output = repo
        .run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains("config.toml is not TOML");
    assert!(!output.stdout.contains("dummy-secret"));
}

#[test]
fn doctor_continues_after_failure_and_prints_hints() {
    let repo = TestRepo::new();
    let config = "agent: mien\nagents: {mine: {command: [sh]}}\nsandbox: {enabled: false}\n\
                  gates: {a: 'CI=1 no-such-runner; true', b: (cd x && true), c: cd x}\n";
    repo.commit_files("Start", &[(".shipctl.yml", config)]);
    let report =
        repo.run_shipctl(&["doctor", "--quick", "--json"]).assert_exit_code(1).parse_json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed_checks: Vec<_> = checks.filter(|check| check["status"] != "ok").collect();
    let names: Vec<_> = failed_checks
        .iter()
        .map(|check| format!("{} {}", check["status"], check["name"]))
        .collect();
    assert_eq!(names, [r#""fail" "agent""#, r#""warn" "children""#, r#""warn" "gate""#]);
    assert!(failed_checks.iter().all(|check| check["hint"].is_string()) && report["ok"] == false);
    repo.run_shipctl(&["doctor", "--quick", "--agent", "mine"])
        .assert_exit_code(0)
        .assert_output_contains("`no-such-runner` is not found");
}

#[test]
fn ci_installs_tested_agent_versions() {
    for agent in shipctl::config::BuiltinAgent::ALL {
        let pinned = format!("{}@{}\n", agent.npm_package(), agent.tested_version());
        assert!(include_str!("../../../.ci/agents").contains(&pinned), "{pinned}");
    }
}

#[test]
fn trace_log_omits_key_helper_command_and_api_key() {
    let mut repo = create_repo_with_stub_agent("claude", "echo 2.0.1");
    let settings = json!({"apiKeyHelper": "echo dummy-helper-key"});
    repo.write_file(repo.root.join("home/.claude/settings.json"), settings.to_string());
    repo.env.insert("SHIPCTL_LOG".into(), "trace".into());
    let output = repo.run_shipctl(&["doctor"]).assert_exit_code(0);
    assert!(output.stderr.contains("found an account"), "{}", output.stderr);
    assert!(!output.stderr.contains("dummy-helper-key"), "{}", output.stderr);
}
