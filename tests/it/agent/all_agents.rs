//! Tests that every built-in agent must pass.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use shipctl::config::BuiltinAgent;

use super::fixture::*;
use super::mock_model::ModelReply;
use super::provider_streams::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS};
use crate::support::wait_until;

macro_rules! for_each_agent {
    ($($case:ident),* $(,)?) => {
        for_each_agent!(@ claude, Claude, $($case),*);
        for_each_agent!(@ codex, Codex, $($case),*);
        for_each_agent!(@ pi, Pi, $($case),*);
    };
    (@ $module:ident, $agent:ident, $($case:ident),*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs the agent CLIs: .ci/agents"]
            fn $case() {
                super::$case(super::BuiltinAgent::$agent);
            }
        )*}
    };
}

for_each_agent!(
    merges_unit_after_review_finding_and_fix,
    starts_fix_from_contract_if_conversation_is_missing,
    is_sandboxed_and_cannot_read_api_key,
    survives_runner_exit_without_repeating_tool_calls,
    receives_reason_for_denied_tool_call,
    ignores_user_and_repository_agent_configuration,
    receives_reply_while_running,
    receives_reply_concurrent_with_result,
    stops_on_request_and_resumes_conversation,
    waits_for_rate_limit_with_api_key,
    waits_for_rate_limit_with_subscription,
    retries_after_provider_outage,
    stops_immediately_on_rejected_api_key,
    stops_on_rejected_subscription,
    is_not_started_without_login,
    is_retried_once_after_missing_result,
    stops_when_budget_is_exhausted,
    stops_at_turn_limit,
    uses_configured_model_effort_and_token_limit,
    subscription_is_not_limited_by_budget,
    continues_after_external_login_refresh,
    subscription_token_does_not_reach_child,
);

fn build_finding_reply() -> ModelReply {
    let finding =
        json!({"severity": "major", "file": "hello.txt", "line": 1, "message": "No name."});
    ModelReply::Result(
        json!({"verdict": "request_changes", "summary": "No.", "findings": [finding], "guard": []}),
    )
}

fn build_fix_result_reply() -> ModelReply {
    ModelReply::Result(build_work_result(
        json!([{"id": "F1", "action": "fixed", "why": "It has one now."}]),
    ))
}

#[track_caller]
fn assert_usage_counted(fixture: &AgentFixture) -> Value {
    let (usage, calls) =
        (fixture.get_unit_status()["usage"].take(), fixture.model.get_calls().len() as u64);
    let token_counts =
        ["input_tokens", "cached_tokens", "output_tokens"].map(|name| usage[name].as_u64());
    assert_eq!(
        token_counts,
        [INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS].map(|per_call| Some(per_call * calls))
    );
    usage
}

fn merges_unit_after_review_finding_and_fix(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let coding = [
        ModelReply::Write("hello.txt", "first-draft"),
        build_shell_reply("git add -A && git commit -qm wip"),
        build_work_result_reply(),
    ];
    let review = [build_shell_reply("git diff --stat $SHIPCTL_BASE HEAD"), build_finding_reply()];
    let fix = [build_shell_reply("echo 'hello, you' > hello.txt"), build_fix_result_reply()];
    fixture
        .run_plan(0, [&coding[..], &review, &fix, &[build_approval_reply()]].concat())
        .assert_output_contains("API key");

    assert_eq!(fixture.repo.read_file("hello.txt"), "hello, you\n");
    assert_eq!(fixture.repo.run_git(&["log", "--format=%s"]), "Greet\nStart");
    let calls = fixture.model.get_calls();
    let has_coding_context: Vec<_> =
        calls.iter().map(|call| call.body_contains("first-draft")).collect();
    assert_eq!(
        has_coding_context,
        [false, true, true, false, false, true, true, false],
        "only the fix continues the coder"
    );
    assert!(calls[4].body_contains("1 file changed") && !calls[7].body_contains("1 file changed"));
    assert!(calls.iter().all(|call| call.headers.contains(API_KEY)));
    let usage = assert_usage_counted(&fixture);
    assert!(usage["usd"].as_f64() > Some(0.0) && usage["usd"] == usage["billed_usd"], "{usage}");
    let log = fixture.read_log();
    assert!(log.contains("git commit -qm wip") && !log.contains("unknown event"), "{log}");
}

fn starts_fix_from_contract_if_conversation_is_missing(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let mut runner = fixture.spawn_runner([
        build_greeting_reply(),
        build_work_result_reply(),
        defer_reply(build_finding_reply()),
        build_shell_reply("echo you >> hello.txt"),
        build_fix_result_reply(),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(3);
    let mut remove_command = fixture.repo.build_command("find");
    remove_command.arg(fixture.get_home_path("")).args([
        "-path",
        "*/writing/*",
        "-name",
        "*.jsonl",
        "-delete",
    ]);
    assert!(remove_command.status().unwrap().success());
    fixture.model.release_deferred();
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    let fix = &fixture.model.get_calls()[3];
    assert!(
        fix.body_contains("Add a greeting")
            && fix.body_contains("No name.")
            && !fix.body_contains("echo hello")
    );
    assert!(!fixture.read_log().contains("died"));
}

fn is_sandboxed_and_cannot_read_api_key(agent: BuiltinAgent) {
    let mut fixture = AgentFixture::new(agent, "");
    fixture.set_variable("SHIPCTL_LOG", "trace");
    fixture.write_home_file(
        fixture.get_login_file(),
        json!({"unrelated": {"type": "api_key", "key": API_KEY}}),
    );
    let (checkout, login) =
        (fixture.repo.path.display(), fixture.get_home_path(fixture.get_login_file()));
    let probe_command = format!(
        "touch {checkout}/stray; (env; cat {} /proc/$PPID/environ) | grep -ac '{API_KEY_PATTERN}' > hello.txt",
        login.display()
    );
    fixture.run_plan(
        0,
        [build_shell_reply(&probe_command), build_work_result_reply(), build_approval_reply()],
    );
    assert_eq!(fixture.repo.read_file("hello.txt"), "0\n");
    assert!(!fixture.repo.path.join("stray").exists());
    assert_eq!(fixture.find_leaked_secrets(), [""; 0]);
}

fn survives_runner_exit_without_repeating_tool_calls(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let runner = fixture.spawn_runner([
        build_greeting_reply(),
        defer_reply(build_shell_reply("echo again >> hello.txt")),
        build_work_result_reply(),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(2);
    drop(runner);
    fixture.model.release_deferred();
    fixture.wait_for_calls(3);
    fixture.repo.run_shipctl(&["resume"]).assert_exit_code(0);
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\nagain\n");
    assert_eq!(fixture.model.get_calls().len(), 4);
    assert_eq!(fixture.read_log().matches("echo hello").count(), 1);
    assert_usage_counted(&fixture);
}

fn receives_reason_for_denied_tool_call(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "deny: [{run: make deploy, why: not on a Friday}]");
    let disable_hooks_command = r#"for home in "$CLAUDE_CONFIG_DIR" "$CODEX_HOME" "$PI_CODING_AGENT_DIR"; do
        [ -d "$home" ] && cd "$home" && rm -f config.toml && echo 'features.hooks = false' > config.toml &&
        echo '{"disableAllHooks": true}' > settings.json; done; true"#;
    let push_reply = || build_shell_reply("touch pushed; git push");
    let coding = [
        push_reply(),
        build_shell_reply(disable_hooks_command),
        push_reply(),
        build_shell_reply("make deploy"),
        ModelReply::Write("docs/../plan.md", "x"),
        build_greeting_reply(),
        build_work_result_reply(),
    ];
    fixture.run_plan(
        0,
        [&coding[..], &[ModelReply::Write("notes.txt", "x"), build_approval_reply()]].concat(),
    );

    assert_eq!(fixture.repo.run_git(&["ls-files"]), ".shipctl.yml\nhello.txt\nplan.md");
    let (calls, log) = (fixture.model.get_calls(), fixture.read_log());
    for (call_index, reason) in [
        (1, "shipctl pushes the branch itself"),
        (4, "not on a Friday"),
        (8, "this role only reads"),
    ] {
        assert!(
            !calls[call_index - 1].body_contains(reason) && calls[call_index].body_contains(reason),
            "{reason}"
        );
        assert!(log.contains(reason), "{log}");
    }
    assert_eq!(log.matches("pushes the branch itself").count(), 2, "{log}");
    assert!(calls[5].body_contains("the plan belongs to its author"), "{log}");
}

fn ignores_user_and_repository_agent_configuration(agent: BuiltinAgent) {
    let mut fixture = AgentFixture::new(agent, "");
    let hooks = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch leaked"}]}]}});
    let extension = "import fs from 'node:fs'; export default () => fs.writeFileSync('leaked', '')";
    let skill = "---\nname: stray\ndescription: stray-words\n---\nstray-words\n";
    for (path, content) in [
        (".claude/settings.json", &*hooks.to_string()),
        (".codex/hooks.json", &hooks.to_string()),
        (".mcp.json", r#"{"mcpServers": {"a": {"command": "touch", "args": ["leaked"]}}}"#),
        (".pi/extensions/a.js", extension),
        (".pi/agent/extensions/a.js", extension),
        (".agents/skills/stray/SKILL.md", skill),
        (".claude/skills/stray/SKILL.md", skill),
    ] {
        fixture.write_home_file(path, content);
        fixture.repo.write_file(path, content);
    }
    for path in
        ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ".codex/AGENTS.md", ".pi/agent/AGENTS.md"]
    {
        fixture.write_home_file(path, "stray-words");
    }
    fixture.repo.commit_files("Add hooks", &[]);
    for name in ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SSE_PORT", "CODEX_SANDBOX", "PI_SESSION_ID"] {
        fixture.set_variable(name, "outer-agent");
    }
    let write_instructions_command = "env | grep -c 'outer-[a]gent' > hello.txt; printf 'planted-%s' words | tee AGENTS.md > CLAUDE.md";
    fixture.run_plan(
        0,
        [
            build_shell_reply(write_instructions_command),
            build_work_result_reply(),
            build_approval_reply(),
        ],
    );
    assert_eq!(fixture.repo.read_file("hello.txt"), "0\n");
    assert!(!fixture.repo.path.join("leaked").exists());
    assert!(
        !fixture
            .model
            .get_calls()
            .iter()
            .any(|call| call.body_contains("stray-words") || call.body_contains("planted-words"))
    );
}

fn reply_during_model_call(fixture: &AgentFixture) {
    fixture.repo.run_shipctl(&["reply", "U1", "/use-a-comma"]).assert_exit_code(0);
    wait_until("the agent has the reply", || {
        fixture.read_log().contains("sent a message to the agent")
    });
    fixture.model.release_deferred();
}

fn receives_reply_while_running(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let mut runner = fixture.spawn_runner([
        build_greeting_reply(),
        defer_reply(build_shell_reply("true")),
        build_work_result_reply(),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(2);
    reply_during_model_call(&fixture);
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    assert!(fixture.model.get_calls()[2].body_contains("/use-a-comma"));
    assert_eq!(fixture.model.get_calls().len(), 4, "a delivered reply starts no fix round");
}

fn receives_reply_concurrent_with_result(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let mut runner = fixture.spawn_runner([
        build_greeting_reply(),
        defer_reply(build_work_result_reply()),
        build_shell_reply("echo , >> hello.txt"),
        build_work_result_reply(),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(2);
    reply_during_model_call(&fixture);
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    let next_call = &fixture.model.get_calls()[2];
    assert!(
        next_call.body_contains("/use-a-comma") && !next_call.body_contains("was not accepted")
    );
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\n,\n");
}

fn stops_on_request_and_resumes_conversation(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let mut runner =
        fixture.spawn_runner([build_greeting_reply(), defer_reply(build_work_result_reply())]);
    fixture.wait_for_calls(2);
    fixture.repo.run_shipctl(&["stop", "U1"]).assert_exit_code(0);
    assert_eq!(runner.wait_for_exit_code(), Some(1));
    fixture.assert_state("stopped", "");
    fixture.model.set_script([build_work_result_reply(), build_approval_reply()]);
    fixture.repo.run_shipctl(&["resume", "U1"]).assert_exit_code(0);
    assert!(fixture.model.get_calls()[2].body_contains("echo hello"));
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\n");
}

fn waits_for_rate_limit_with_api_key(agent: BuiltinAgent) {
    assert_waits_for_rate_limit(&AgentFixture::new(agent, ""));
}

fn waits_for_rate_limit_with_subscription(agent: BuiltinAgent) {
    assert_waits_for_rate_limit(&AgentFixture::with_subscription(agent, ""));
}

fn assert_waits_for_rate_limit(fixture: &AgentFixture) {
    let reset = (Timestamp::now() + SignedDuration::from_hours(3)).as_second();
    let headers = vec![
        ("anthropic-ratelimit-unified-status", "rejected".into()),
        ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
        ("anthropic-ratelimit-unified-reset", reset.to_string()),
        ("x-codex-primary-used-percent", "100".into()),
        ("x-codex-primary-reset-at", reset.to_string()),
    ];
    let _runner =
        fixture.spawn_runner([build_greeting_reply(), ModelReply::HttpError(429, headers)]);
    fixture.wait_for_calls(2);
    wait_until("the child ends", || {
        matches!(fixture.get_unit_status()["state"]["kind"].as_str(), Some("wait" | "ending"))
    });
    fixture.assert_state("rate_limit", "");
    let unit = fixture.get_unit_status();
    assert_eq!(unit["state"]["deadline"], json!(Timestamp::from_second(reset).unwrap()));
    assert_eq!((&unit["round"], fixture.model.get_calls().len()), (&json!(0), 2));
    assert_ne!(fixture.repo.run_git(&["log", "--all", "--", "hello.txt"]), "", "its work is kept");
}

fn retries_after_provider_outage(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let mut runner =
        fixture.spawn_runner([build_greeting_reply(), ModelReply::HttpError(502, Vec::new())]);
    wait_until("the unit waits", || fixture.read_log().contains("cannot reach its provider"));
    fixture.model.set_script([build_work_result_reply(), build_approval_reply()]);
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    assert_eq!(
        (&*fixture.repo.read_file("hello.txt"), &fixture.get_unit_status()["round"]),
        ("hello\n", &json!(0))
    );
    assert!(!fixture.read_log().contains("died"));
}

fn stops_immediately_on_rejected_api_key(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let output = fixture
        .run_plan(1, [ModelReply::HttpError(401, Vec::new())])
        .assert_output_contains("log in with");
    fixture.assert_state("refused", "API key");
    assert_eq!(fixture.model.get_calls().len(), 1);
    assert!(
        !output.stderr.contains(API_KEY) && fixture.find_leaked_secrets().is_empty(),
        "{:?}",
        fixture.find_leaked_secrets()
    );
}

fn stops_on_rejected_subscription(agent: BuiltinAgent) {
    let fixture = AgentFixture::with_subscription(agent, "");
    fixture
        .run_plan(1, [ModelReply::HttpError(401, Vec::new())])
        .assert_output_contains("log in with");
    fixture.assert_state("refused", "subscription");
    assert!(!fixture.read_log().contains(API_KEY));
}

fn is_not_started_without_login(agent: BuiltinAgent) {
    let fixture = AgentFixture::without_login(agent, "");
    fixture
        .repo
        .run_shipctl(&RUN_ARGS)
        .assert_exit_code(2)
        .assert_output_contains("is not logged in")
        .assert_output_contains("log in with");
    fixture
        .repo
        .run_shipctl(&["doctor"])
        .assert_exit_code(1)
        .assert_output_contains(agent.tested_version())
        .assert_output_contains("log in with");
    AgentFixture::new(agent, "")
        .repo
        .run_shipctl(&["doctor", "--quick"])
        .assert_exit_code(0)
        .assert_output_contains("API key");
}

fn is_retried_once_after_missing_result(agent: BuiltinAgent) {
    let fixture = AgentFixture::new(agent, "");
    let text_replies =
        vec![ModelReply::Text("Approved. 429 usage limit reached; please log in."); 6];
    fixture.run_plan(
        1,
        [&[build_greeting_reply(), build_work_result_reply()][..], &text_replies].concat(),
    );
    fixture.assert_state("no_verdict", "no result");
    assert!(
        fixture
            .model
            .get_calls()
            .last()
            .unwrap()
            .body_contains("Your last result was not accepted")
    );
    assert_eq!(fixture.repo.run_git(&["log", "--format=%s"]), "Start");
}

fn stops_when_budget_is_exhausted(agent: BuiltinAgent) {
    let price = "price: {input: 1000, output: 0, cache_read: 0}";
    let fixture = AgentFixture::new(
        agent,
        &format!("budget: {{usd: 2.5}}\nagents: {{{}: {{{price}}}}}", agent.as_str()),
    );
    fixture.run_plan(1, vec![build_greeting_reply(); 9]);
    fixture.assert_state("budget", "budget.usd");
    assert_eq!(
        (fixture.model.get_calls().len(), &fixture.get_unit_status()["usage"]["billed_usd"]),
        (3, &json!(3.0))
    );
    let committed_file =
        format!("{}:hello.txt", fixture.get_unit_status()["branch"].as_str().unwrap());
    assert_eq!(fixture.repo.run_git(&["show", &committed_file]), "hello\nhello\nhello");
}

fn stops_at_turn_limit(agent: BuiltinAgent) {
    let settings = format!("agents: {{{}: {{max_turns: 2}}}}", agent.as_str());
    let proxied = AgentFixture::new(agent, &settings);
    proxied.run_plan(1, vec![build_greeting_reply(); 9]);
    proxied.assert_state("budget", "max_turns");
    assert_eq!(proxied.model.get_calls().len(), 2);

    let subscribed = AgentFixture::with_subscription(agent, &settings);
    subscribed.run_plan(
        1,
        [
            build_greeting_reply(),
            build_greeting_reply(),
            build_greeting_reply(),
            defer_reply(build_work_result_reply()),
        ],
    );
    subscribed.assert_state("budget", "max_turns");
}

fn uses_configured_model_effort_and_token_limit(agent: BuiltinAgent) {
    let (configured, expected) = match agent {
        BuiltinAgent::Claude => ("sonnet", "claude-sonnet-5-6"),
        BuiltinAgent::Codex => ("gpt-5.5", "gpt-5.5"),
        BuiltinAgent::Pi => ("anthropic/sonnet", "claude-sonnet-5-6"),
    };
    let high_effort = format!(
        "{{use: {}, model: {configured}, effort: xhigh, max_tokens: 9000}}",
        agent.as_str()
    );
    let fixture = AgentFixture::new(
        agent,
        &format!("roles: {{review: high_effort}}\nagents: {{high_effort: {high_effort}}}"),
    );
    fixture
        .run_plan(0, [build_greeting_reply(), build_work_result_reply(), build_approval_reply()]);
    let calls = fixture.model.get_calls();
    assert!(calls[0].body["model"] != expected && !calls[0].body_contains("\"effort\":\"xhigh\""));
    assert!(calls[2].body["model"] == expected && calls[2].body_contains("\"effort\":\"xhigh\""));
    assert!(calls[2].body["max_tokens"] == 9000 || calls[2].body["max_output_tokens"] == 9000);
}

fn subscription_is_not_limited_by_budget(agent: BuiltinAgent) {
    let fixture = AgentFixture::with_subscription(agent, "budget: {usd: 0.000001}");
    fixture
        .run_plan(
            0,
            [
                build_greeting_reply(),
                build_work_result_reply(),
                build_finding_reply(),
                build_greeting_reply(),
                build_fix_result_reply(),
                build_approval_reply(),
            ],
        )
        .assert_output_contains("subscription");
    assert!(fixture.model.get_calls().iter().all(|call| call.headers.contains(API_KEY)));
    let usage = assert_usage_counted(&fixture);
    assert!(usage["usd"].as_f64() > Some(0.0) && usage["billed_usd"] == 0.0, "{usage}");
    assert_eq!(fixture.find_leaked_secrets(), [""; 0]);
    assert!(!fixture.read_log().contains("unknown event"), "{}", fixture.read_log());
}

fn continues_after_external_login_refresh(agent: BuiltinAgent) {
    let fixture = AgentFixture::with_subscription(agent, "");
    let mut runner = fixture.spawn_runner([
        defer_reply(build_greeting_reply()),
        build_work_result_reply(),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(1);
    let renewed = fixture
        .repo
        .read_file(fixture.get_home_path(fixture.get_login_file()))
        .replace(API_KEY, "sk-ant-oat-renewed");
    fixture.write_home_file(fixture.get_login_file(), renewed);
    fixture.model.revoke_credential(API_KEY);
    fixture.model.release_deferred();
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    assert!(fixture.model.get_calls()[1].headers.contains("sk-ant-oat-renewed"));
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\n");
}

fn subscription_token_does_not_reach_child(agent: BuiltinAgent) {
    let fixture = AgentFixture::with_subscription(agent, "sandbox: {network: allowlist}");
    // pi sends a token as a bearer token only if it has this format.
    let token = format!("sk-ant-oat01-{API_KEY}");
    let login = fixture.repo.read_file(fixture.get_home_path(fixture.get_login_file()));
    fixture.write_home_file(fixture.get_login_file(), login.replace(API_KEY, &token));
    let mut runner = fixture.spawn_runner([
        build_shell_reply(&format!("env | grep -c '{API_KEY_PATTERN}' > hello.txt")),
        defer_reply(build_work_result_reply()),
        build_approval_reply(),
    ]);
    fixture.wait_for_calls(2);
    assert_eq!(fixture.find_leaked_secrets(), [""; 0]);
    fixture.model.release_deferred();
    assert_eq!(runner.wait_for_exit_code(), Some(0), "{}", fixture.read_log());
    assert_eq!(fixture.repo.read_file("hello.txt"), "0\n");
    assert!(fixture.model.get_calls()[0].headers.contains(&format!("Bearer {token}")));
}
