//! A test fixture with a repository, a real agent CLI and a mock model.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use base64::Engine;
use serde_json::{Value, json};
use shipctl::config::BuiltinAgent;

use super::mock_model::{MockModel, ModelReply};
use crate::support::{BINARY, CommandOutput, TestRepo, wait_until};

pub const API_KEY: &str = "sk-dummy-0123456789abcdefghij";
/// A grep pattern that matches `API_KEY`, so that the test itself does not put the key in the
/// conversation.
pub const API_KEY_PATTERN: &str = "sk-dummy-0123456789abcdefghi[j]";
pub const PLAN: &str = "# Greeting\n\n### U1. Add a greeting\n\n- **Goal**: `hello.txt` greets.\n";
pub const RUN_ARGS: [&str; 4] = ["run", "plan.md", "--merge", "runner"];

pub struct AgentFixture {
    pub repo: TestRepo,
    pub model: MockModel,
    pub agent: BuiltinAgent,
}

/// A runner in the background. Dropping it kills the process.
pub struct BackgroundRunner(Child);

impl AgentFixture {
    /// Creates a fixture whose agent is billed to an API key. `settings` is appended to
    /// `.shipctl.yml`.
    pub fn new(agent: BuiltinAgent, settings: &str) -> Self {
        let mut fixture = Self::without_login(agent, settings);
        let name = if agent == BuiltinAgent::Codex { "CODEX_API_KEY" } else { "ANTHROPIC_API_KEY" };
        fixture.set_variable(name, API_KEY);
        fixture
    }

    /// Creates a fixture with a subscription login, as the agent's `login` command would store it.
    pub fn with_subscription(agent: BuiltinAgent, settings: &str) -> Self {
        let fixture = Self::without_login(agent, settings);
        let expiry = 4_102_444_800_u64;
        let claims =
            json!({"exp": expiry, "https://api.openai.com/auth": {"chatgpt_account_id": "a"}});
        let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(claims.to_string());
        let login = match agent {
            BuiltinAgent::Claude => json!({"claudeAiOauth": {
                "accessToken": API_KEY, "expiresAt": expiry * 1000, "scopes": ["user:inference"], "subscriptionType": "max",
            }}),
            BuiltinAgent::Codex => {
                json!({"auth_mode": "chatgpt", "last_refresh": jiff::Timestamp::now(), "tokens": {
                    "access_token": API_KEY, "refresh_token": "dummy-refresh", "id_token": format!("e30.{claims}.x"), "account_id": "a",
                }})
            }
            BuiltinAgent::Pi => {
                json!({"anthropic": {"type": "oauth", "access": API_KEY, "refresh": "dummy-refresh", "expires": expiry * 1000}})
            }
        };
        fixture.write_home_file(fixture.get_login_file(), login);
        fixture
    }

    pub fn without_login(agent: BuiltinAgent, settings: &str) -> Self {
        let agent_directory =
            std::env::var("SHIPCTL_TEST_AGENTS").expect("run these tests by .ci/agents");
        let devices = fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(devices.matches(':').count(), 1, "these tests run with loopback only");
        let mut fixture = Self { repo: TestRepo::new(), model: MockModel::start(), agent };
        fixture
            .set_variable("PATH", &format!("{agent_directory}:{}", std::env::var("PATH").unwrap()));
        let url = fixture.model.url.clone();
        match agent {
            BuiltinAgent::Claude => fixture.set_variable("ANTHROPIC_BASE_URL", &url),
            BuiltinAgent::Codex => {
                let config = format!(
                    "openai_base_url = '{url}/v1'\nchatgpt_base_url = '{url}/chatgpt'\n\
                                      features.enable_request_compression = false\n"
                );
                fixture.write_home_file(".codex/config.toml", config);
                fixture.set_variable("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{url}/oauth"));
            }
            BuiltinAgent::Pi => {
                fixture.write_home_file(
                    ".pi/agent/models.json",
                    json!({"providers": {"anthropic": {"baseUrl": url}}}),
                );
            }
        }
        let config =
            format!("agent: {}\ngates: {{test: test -s hello.txt}}\n{settings}\n", agent.as_str());
        fixture.repo.commit_files("Start", &[("plan.md", PLAN), (".shipctl.yml", &config)]);
        fixture
    }

    pub fn get_login_file(&self) -> &'static str {
        match self.agent {
            BuiltinAgent::Claude => ".claude/.credentials.json",
            BuiltinAgent::Codex => ".codex/auth.json",
            BuiltinAgent::Pi => ".pi/agent/auth.json",
        }
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.repo.env.insert(name.into(), value.into());
    }

    pub fn get_home_path(&self, path: &str) -> PathBuf {
        self.repo.root.join("home").join(path)
    }

    pub fn write_home_file(&self, path: &str, content: impl ToString) {
        self.repo.write_file(self.get_home_path(path), content.to_string());
    }

    /// Runs the plan with the model replying from `script`, and asserts that it exits with
    /// `expected_code`.
    #[track_caller]
    pub fn run_plan(
        &self,
        expected_code: i32,
        script: impl IntoIterator<Item = ModelReply>,
    ) -> CommandOutput {
        self.model.set_script(script);
        let output = self.repo.run_shipctl(&RUN_ARGS);
        assert_eq!(
            output.exit_code,
            Some(expected_code),
            "{}{}{}",
            output.stdout,
            output.stderr,
            self.read_log()
        );
        output
    }

    pub fn spawn_runner(&self, script: impl IntoIterator<Item = ModelReply>) -> BackgroundRunner {
        self.model.set_script(script);
        let mut command = self.repo.build_command(BINARY);
        BackgroundRunner(command.args(RUN_ARGS).stdout(Stdio::null()).spawn().unwrap())
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        wait_until("the model is called", || self.model.get_calls().len() >= count);
    }

    pub fn get_unit_status(&self) -> Value {
        self.repo.run_shipctl(&["status", "--json"]).parse_json()["units"][0].take()
    }

    #[track_caller]
    pub fn assert_state(&self, name: &str, cause: &str) {
        let state = &self.get_unit_status()["state"];
        let has_cause = state["cause"].as_str().unwrap_or_default().contains(cause);
        assert!(state["name"] == name && has_cause, "{state}\n{}", self.read_log());
    }

    pub fn read_log(&self) -> String {
        self.repo.run_shipctl(&["log", "U1", "--full"]).stdout
    }

    /// Lists the files that contain `API_KEY`, other than the user's login file.
    pub fn find_leaked_secrets(&self) -> Vec<String> {
        let grep_output = CommandOutput::from_command(
            self.repo
                .build_command("grep")
                .args(["-rlF", "-D", "skip", API_KEY])
                .arg(&self.repo.root),
        );
        grep_output
            .stdout
            .lines()
            .filter(|path| self.get_home_path(self.get_login_file()) != **path)
            .map(Into::into)
            .collect()
    }
}

/// A supervisor outlives its runner, so a failed test would otherwise leave its agent running.
impl Drop for AgentFixture {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for call in self.model.get_calls() {
                let turns =
                    ["messages", "input", "contents"].map(|name| call.body[name].as_array());
                let latest = turns.into_iter().flatten().flatten().rev().take(2);
                latest.for_each(|turn| eprintln!("the model was sent {:.400}", turn.to_string()));
            }
            self.repo.build_command(BINARY).arg("stop").output().ok();
        }
    }
}

impl BackgroundRunner {
    pub fn wait_for_exit_code(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for BackgroundRunner {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub fn build_shell_reply(command_line: &str) -> ModelReply {
    ModelReply::Shell(command_line.into())
}

pub fn build_greeting_reply() -> ModelReply {
    build_shell_reply("echo hello >> hello.txt")
}

pub fn build_work_result(dispositions: Value) -> Value {
    let handoff = json!({"deviations": [], "follow_ups": [], "unproven": []});
    json!({"title": "Greet", "description": "It greets.", "handoff": handoff, "dispositions": dispositions})
}

pub fn build_work_result_reply() -> ModelReply {
    ModelReply::Result(build_work_result(json!([])))
}

pub fn build_approval() -> Value {
    json!({"verdict": "approve", "summary": "It greets.", "findings": [], "guard": []})
}

pub fn build_approval_reply() -> ModelReply {
    ModelReply::Result(build_approval())
}

pub fn defer_reply(reply: ModelReply) -> ModelReply {
    ModelReply::Deferred(Box::new(reply))
}
