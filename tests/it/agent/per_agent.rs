//! Tests that are specific to one real CLI.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use shipctl::config::BuiltinAgent;

use super::fixture::*;
use super::mock_model::ModelReply;
use super::provider_streams::{INPUT_TOKENS, OUTPUT_TOKENS};
use crate::support::{CommandOutput, wait_until};

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_merges_two_units_with_codex_as_reviewer() {
    let mut fixture = AgentFixture::new(BuiltinAgent::Claude, "roles: {review: codex}");
    let base_url = format!("{}/v1", fixture.model.url);
    fixture.set_variable("OPENAI_BASE_URL", &base_url);
    fixture.set_variable("OPENAI_API_KEY", "sk-another-dummy");
    fixture
        .repo
        .commit_files("Plan more", &[("plan.md", &format!("{PLAN}\n### U2. Say it twice\n"))]);
    fixture.run_plan(
        0,
        [
            build_greeting_reply(),
            build_work_result_reply(),
            build_approval_reply(),
            build_greeting_reply(),
            build_work_result_reply(),
            build_approval_reply(),
        ],
    );
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\nhello\n");
    let reviews: Vec<_> =
        fixture.model.get_calls().iter().map(|call| call.path == "/v1/responses").collect();
    assert_eq!(reviews, [false, false, true, false, false, true]);
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_handles_ask_by_exploring_and_creating_unit() {
    let fixture = AgentFixture::new(BuiltinAgent::Claude, "");
    let build_action_reply = |act: &str, text: &str| {
        ModelReply::Result(
            json!({"act": act, "title": "Add a greeting", "text": text, "why": "It was asked for."}),
        )
    };
    fixture.model.set_script([
        build_action_reply("explore", "Is there a greeting?"),
        ModelReply::Result(json!({"report": "There is none yet."})),
        build_action_reply("create", "Put hello in hello.txt."),
        build_greeting_reply(),
        build_work_result_reply(),
        build_approval_reply(),
        build_action_reply("done", ""),
    ]);
    fixture
        .repo
        .run_shipctl(&["ask", "greet if we do not yet", "--merge", "runner"])
        .assert_exit_code(0)
        .assert_output_contains("There is none yet.");
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\n");
    let calls = fixture.model.get_calls();
    assert!(
        calls[0].body_contains("greet if we do not yet")
            && calls[2].body_contains("There is none yet.")
    );
    assert!(calls[3].body_contains("Put hello in hello.txt.") && calls.len() == 7);
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_uses_key_helper_and_bypasses_web_proxy() {
    let mut fixture = AgentFixture::without_login(BuiltinAgent::Claude, "");
    fixture.write_home_file(
        ".claude/settings.json",
        json!({"apiKeyHelper": format!("echo {API_KEY}"), "model": "sonnet"}),
    );
    let web_proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    web_proxy.set_nonblocking(true).unwrap();
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        fixture.set_variable(name, &format!("http://{}", web_proxy.local_addr().unwrap()));
    }
    fixture
        .run_plan(0, [build_greeting_reply(), build_work_result_reply(), build_approval_reply()])
        .assert_output_contains("apiKeyHelper");
    let call = &fixture.model.get_calls()[0];
    assert_eq!(
        (call.headers.matches(API_KEY).count(), &call.body["model"]),
        (2, &json!("claude-sonnet-5-6"))
    );
    assert!(web_proxy.accept().is_err());
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_connects_over_tls_through_web_proxy() {
    let mut fixture = AgentFixture::new(BuiltinAgent::Claude, "");
    let (mut tls_proxy, mut lines, tls_port) = start_tls_proxy(&mut fixture);
    fixture.set_variable("ANTHROPIC_BASE_URL", &format!("https://localhost:{tls_port}"));

    fixture
        .run_plan(0, [build_greeting_reply(), build_work_result_reply(), build_approval_reply()]);
    tls_proxy.wait().unwrap();
    assert_eq!(lines.next(), Some(format!("localhost:{tls_port}")));
    assert!(fixture.model.get_calls()[0].headers.contains(API_KEY));
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_refreshes_expired_user_login() {
    let mut fixture = AgentFixture::with_subscription(BuiltinAgent::Claude, "");
    let (mut tls_proxy, ..) = start_tls_proxy(&mut fixture);
    let login = json!({"accessToken": API_KEY, "refreshToken": "dummy-refresh", "expiresAt": 1000, "scopes": ["user:inference"]});
    fixture.write_home_file(fixture.get_login_file(), json!({"claudeAiOauth": login}));
    fixture
        .run_plan(0, [build_greeting_reply(), build_work_result_reply(), build_approval_reply()]);
    tls_proxy.wait().unwrap();
    let saved_login = fixture.repo.read_file(fixture.get_home_path(fixture.get_login_file()));
    assert!(saved_login.contains("renewed-refresh"), "{saved_login}");
    assert!(fixture.model.get_calls().iter().all(|call| call.headers.contains("renewed-access")));
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn pi_calls_chatgpt_backend_through_model_proxy() {
    let fixture = AgentFixture::without_login(
        BuiltinAgent::Pi,
        "agents: {pi: {model: openai-codex/gpt-5.5}}",
    );
    let claims = json!({"https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}});
    let token = format!("e30.{}.{API_KEY}", URL_SAFE_NO_PAD.encode(claims.to_string()));
    let login = json!({"type": "oauth", "access": token, "refresh": "dummy-refresh", "expires": 4_102_444_800_000_u64});
    fixture.write_home_file(fixture.get_login_file(), json!({"openai-codex": login}));
    let providers = json!({"openai-codex": {"baseUrl": fixture.model.url}});
    fixture.write_home_file(".pi/agent/models.json", json!({"providers": providers}));
    // The mock cannot decompress the body, so it rejects the call.
    fixture.run_plan(1, [ModelReply::HttpError(401, Vec::new())]);
    fixture.assert_state("refused", "subscription");
    let call = &fixture.model.get_calls()[0];
    assert_eq!(call.path, "/codex/responses");
    assert!(call.headers.contains(&token) && call.headers.contains("account-1"));
}

/// Starts `tls_proxy.js` as the user's web proxy. Returns its process, the targets of its tunnels
/// and the port of its TLS server.
fn start_tls_proxy(
    fixture: &mut AgentFixture,
) -> (Child, impl Iterator<Item = String> + use<>, String) {
    let root = fixture.repo.root.clone();
    let certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                       -addext subjectAltName=DNS:localhost,DNS:*.claude.com,DNS:*.anthropic.com \
                       -addext basicConstraints=CA:FALSE";
    CommandOutput::from_command(
        fixture.repo.build_command("openssl").current_dir(&root).args(certificate.split(' ')),
    )
    .assert_exit_code(0);
    let mut command = fixture.repo.build_command("node");
    let script = include_str!("tls_proxy.js");
    command.current_dir(&root).args(["--input-type=module", "-e", script, &fixture.model.url]);
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let ports = lines.next().unwrap();
    let (tls_port, proxy_port) = ports.split_once(' ').unwrap();
    fixture.set_variable("HTTPS_PROXY", &format!("http://127.0.0.1:{proxy_port}"));
    for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        fixture.set_variable(name, root.join("cert.pem").to_str().unwrap());
    }
    (process, lines, tls_port.to_owned())
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn claude_with_hooks_disabled_runs_no_tool() {
    let mut fixture =
        AgentFixture::new(BuiltinAgent::Claude, "agents: {claude: {env: [CLAUDE_CODE_SIMPLE]}}");
    fixture.set_variable("CLAUDE_CODE_SIMPLE", "1");
    fixture.run_plan(3, [build_greeting_reply(), defer_reply(build_work_result_reply())]);
    fixture.assert_state("blocked", "shipctl's hook");
    assert_eq!(fixture.repo.run_git(&["log", "--all", "--format=%s", "--", "hello.txt"]), "");
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn codex_refreshes_user_login() {
    let fixture = AgentFixture::with_subscription(BuiltinAgent::Codex, "");
    let read_login = || {
        serde_json::from_str::<Value>(
            &fixture.repo.read_file(fixture.get_home_path(fixture.get_login_file())),
        )
        .unwrap()
    };
    let mut stale = read_login();
    stale["last_refresh"] = "2020-01-01T00:00:00Z".into();
    fixture.write_home_file(fixture.get_login_file(), stale);
    let mut runner = fixture.spawn_runner([
        defer_reply(build_greeting_reply()),
        build_work_result_reply(),
        build_approval_reply(),
    ]);
    wait_until("the user has the new tokens", || {
        read_login()["tokens"]["refresh_token"] == "renewed-refresh"
    });
    fixture.model.release_deferred();
    assert_eq!(runner.wait_for_exit_code(), Some(0));
    assert!(fixture.model.get_calls()[2].headers.contains("renewed-access"));
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn codex_uses_custom_provider_and_reports_unknown_price() {
    let mut fixture = AgentFixture::without_login(BuiltinAgent::Codex, "");
    let config = format!(
        "\u{feff}model = 'own'\r\nmodel_provider = 'gateway'\r\n[model_providers.gateway]\r\nbase_url = '{}/v1/'\r\n\
         env_key = 'GATEWAY'\r\nquery_params = {{v = '2'}}\r\nhttp_headers = {{x-team = 'blue'}}\r\n",
        fixture.model.url
    );
    fixture.write_home_file(".codex/config.toml", config);
    fixture.set_variable("GATEWAY", API_KEY);
    fixture.run_plan(
        0,
        [
            build_shell_reply(&format!("env | grep -c '{API_KEY_PATTERN}' > hello.txt")),
            build_work_result_reply(),
            build_approval_reply(),
        ],
    );
    let call = &fixture.model.get_calls()[0];
    assert!(
        call.path == "/v1/responses?v=2"
            && call.headers.contains(API_KEY)
            && call.headers.contains("blue")
    );
    assert_eq!(
        (&*fixture.repo.read_file("hello.txt"), &fixture.get_unit_status()["usage"]["unpriced"]),
        ("0\n", &json!(true))
    );
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn pi_is_metered_in_every_protocol_at_configured_prices() {
    for api in ["openai-completions", "openai-responses", "google-generative-ai"] {
        let mut fixture =
            AgentFixture::without_login(BuiltinAgent::Pi, "agents: {pi: {model: own/m}}");
        let model = json!({"id": "m", "cost": {"input": 1000, "output": 2000, "cacheRead": 0, "cacheWrite": 0}});
        let base_url = format!("{}/v1", fixture.model.url);
        let provider =
            json!({"baseUrl": base_url, "api": api, "apiKey": "$GATEWAY", "models": [model]});
        fixture.write_home_file(".pi/agent/models.json", json!({"providers": {"own": provider}}));
        fixture.set_variable("GATEWAY", API_KEY);
        fixture.run_plan(
            0,
            [
                build_shell_reply(&format!("env | grep -c '{API_KEY_PATTERN}' > hello.txt")),
                build_work_result_reply(),
                build_approval_reply(),
            ],
        );
        assert!(fixture.model.get_calls()[0].headers.contains(API_KEY), "{api}");
        assert_eq!(fixture.repo.read_file("hello.txt"), "0\n");
        let expected_usd = 3.0 * (INPUT_TOKENS + 2 * OUTPUT_TOKENS) as f64 / 1000.0;
        assert!(
            (fixture.get_unit_status()["usage"]["usd"].as_f64().unwrap() - expected_usd).abs()
                < 1e-9,
            "{api}"
        );
    }
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn gemini_recipe_merges_unit() {
    run_documented_recipe("gemini", "GEMINI_API_KEY", ("GOOGLE_GEMINI_BASE_URL", ""));
}

#[test]
#[ignore = "needs the agent CLIs: .ci/agents"]
fn opencode_recipe_merges_unit() {
    run_documented_recipe("opencode", "ANTHROPIC_API_KEY", ("ANTHROPIC_BASE_URL", "/v1"));
}

/// Runs a plan with the configuration from docs/agents.md, adding only the mock provider's URL.
fn run_documented_recipe(name: &str, key: &str, (base_url_variable, path): (&str, &str)) {
    let mut blocks = include_str!("../../../docs/agents.md").split("```");
    let recipe = blocks.find_map(|block| {
        block.strip_prefix("yaml\n").filter(|yaml| yaml.starts_with(&format!("agent: {name}\n")))
    });
    let mut fixture = AgentFixture::without_login(BuiltinAgent::Claude, "");
    let offline =
        ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_DEFAULT_PLUGINS", "npm_config_offline"];
    let config = recipe
        .unwrap()
        .replace("env: [", &format!("env: [{base_url_variable}, {}, ", offline.join(", ")));
    fixture.repo.commit_files("Follow the recipe", &[(".shipctl.yml", &config)]);
    for name in offline {
        fixture.set_variable(name, "true");
    }
    fixture.set_variable(key, API_KEY);
    fixture.set_variable(base_url_variable, &format!("{}{path}", fixture.model.url));
    let result_replies = |result: Value| {
        [
            build_shell_reply(&format!("echo '{result}' > \"$SHIPCTL_RESULT\"")),
            ModelReply::Text("Done."),
        ]
    };
    fixture.run_plan(
        0,
        [
            &[build_greeting_reply()][..],
            &result_replies(build_work_result(json!([]))),
            &result_replies(build_approval()),
        ]
        .concat(),
    );
    assert_eq!(fixture.repo.read_file("hello.txt"), "hello\n");
    assert!(fixture.model.get_calls()[0].body_contains("Add a greeting"));
}
