//! Checks the prerequisites of a run without starting one.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::Serialize;

use super::repository::discover_repository;
use crate::agent::{self, Agent, AgentRegistry};
use crate::config::{CONFIG_FILE_NAME, Config, ExecutorConfig, Gate, detection};
use crate::error::{error_with_hint, get_hint};
use crate::git::Git;
use crate::ids::{BranchName, CommitId};
use crate::logging::LogError;
use crate::model::{BaselineReport, Diagnosis, GateStatus, select_diagnoses};
use crate::{executor, forge, runner};

#[derive(Serialize)]
pub(crate) struct DoctorCheck {
    pub name: &'static str,
    pub status: DoctorStatus,
    pub detail: String,
    pub hint: Option<String>,
    /// The end of the output of a failed set-up command or gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DoctorStatus {
    Ok,
    /// A run would start, but may not behave as the user expects.
    Warn,
    Fail,
}

#[derive(Default)]
pub(crate) struct DoctorReport {
    pub checks: Vec<DoctorCheck>,
}

#[derive(Clone, Copy)]
pub(crate) struct DoctorOptions<'a> {
    /// Replaces the configured agent.
    pub agent: Option<&'a str>,
    /// Looks up the programs of set-up and the gates instead of running them.
    pub is_quick: bool,
}

/// Runs each check whose prerequisites pass, and passes it to `on_check`. The quick checks are
/// passed before the baseline starts.
pub(crate) fn run_doctor_checks(
    options: DoctorOptions,
    on_check: &mut dyn FnMut(&DoctorCheck),
) -> Result<DoctorReport> {
    let mut report = DoctorReport::default();
    let git = report
        .record_result("repository", discover_repository(), |git| git.root().display().to_string());
    let config = match &git {
        Some(git) => report.check_configuration(git),
        None => Some(Config::default()),
    };
    if let Some(config) = &config {
        let root = git.as_ref().map_or(Path::new("."), Git::root);
        report.check_agents(config, options.agent, root);
    }
    let project = git.as_ref().zip(config.as_ref()).and_then(|(git, config)| {
        report.check_executor(git, config);
        Some((git, config, report.check_forge(git, config)?))
    });
    report.checks.iter().for_each(&mut *on_check);
    let reported_count = report.checks.len();
    if let Some((git, config, (base_head, base))) = project {
        let setup = detection::resolve_setup_commands(git, config, &base_head)?;
        let gates = detection::resolve_gates(git, config, &base_head)?;
        let has_commands = !(setup.is_empty() && gates.is_empty());
        // An agent that is not logged in does not keep set-up and gates from running.
        let can_run = report
            .checks
            .iter()
            .all(|check| check.status != DoctorStatus::Fail || check.name == "login");
        if gates.is_empty() {
            let hint = format!("add your test command under `gates` in {CONFIG_FILE_NAME}");
            report.add_warning("gate", "none, so only review verifies each unit".into(), hint);
        }
        if has_commands && can_run && !options.is_quick {
            let result = runner::run_standalone_baseline(git, config, &base, options.agent);
            if let Some(baseline) = report.record_failure("baseline", result) {
                report.record_baseline(&setup, &baseline);
            }
        } else {
            report.check_programs(git, &setup, &gates);
        }
    }
    report.checks[reported_count..].iter().for_each(on_check);
    Ok(report)
}

impl DoctorReport {
    pub(crate) fn is_ok(&self) -> bool {
        self.checks.iter().all(|check| check.status != DoctorStatus::Fail)
    }

    fn check_configuration(&mut self, git: &Git) -> Option<Config> {
        self.record_result("git", git.check_version(), String::clone);
        self.record_result("identity", git.read_identity(), |(name, email)| {
            format!("{name} <{email}>")
        });
        let source = if git.root().join(CONFIG_FILE_NAME).exists() {
            CONFIG_FILE_NAME
        } else {
            "the defaults"
        };
        self.record_result("settings", Config::load_trusted(git), |_| source.into())
    }

    fn check_agents(&mut self, config: &Config, agent_override: Option<&str>, root: &Path) {
        let Some(registry) =
            self.record_failure("agent", AgentRegistry::from_config(config, agent_override, root))
        else {
            return;
        };
        for agent in registry.list_agents() {
            if !registry.is_local() {
                self.add_success(
                    "agent",
                    format!("{}: not checked, because children run on a remote host", agent.name),
                );
            } else if self.check_agent_version(agent).is_some() {
                self.record_result("login", agent::describe_billing(agent), |billing| {
                    format!("{}: {billing}", agent.name)
                });
            }
        }
    }

    fn check_agent_version(&mut self, agent: &Agent) -> Option<()> {
        let Some(builtin) = agent.config.builtin else {
            let arguments = agent.config.command.as_deref().unwrap_or_default();
            self.add_success("agent", format!("{}: {}", agent.name, arguments.join(" ")));
            return None;
        };
        let version = self.record_failure("agent", agent::query_version(builtin))?;
        let detail = format!("{}: {} {}", agent.name, builtin.as_str(), version.installed);
        if version.is_older {
            let detail = format!("{detail}, older than the tested {}", version.tested);
            self.add_warning(
                "agent",
                detail,
                format!("update it: `npm install -g {}`", builtin.npm_package()),
            );
        } else {
            self.add_success("agent", detail);
        }
        Some(())
    }

    fn check_executor(&mut self, git: &Git, config: &Config) {
        match self.record_failure(
            "children",
            executor::probe_executor(git, &config.executor, &config.sandbox),
        ) {
            Some(detail) if config.sandbox.enabled => {
                let is_local = matches!(config.executor, ExecutorConfig::Local);
                match is_local.then(executor::sandbox::find_namespace_fix).flatten() {
                    Some(hint) => {
                        self.add_warning("children", detail, hint);
                        self.check_unreadable_settings();
                    }
                    None => self.add_success("children", detail),
                }
            }
            Some(detail) => {
                let hint = "children have all of your permissions; remove `sandbox.enabled: false`";
                self.add_warning("children", detail, hint.into());
            }
            None => {}
        }
    }

    fn check_unreadable_settings(&mut self) {
        let state_home = executor::get_state_home();
        if let Some(hint) = executor::sandbox::describe_unreadable_settings(&state_home) {
            let detail = "workspaces are beneath a settings file that children cannot read";
            self.add_warning("children", detail.into(), hint);
        }
    }

    /// Checks the forge and the base branch. Returns the commit that units would start from, and
    /// the branch.
    fn check_forge(&mut self, git: &Git, config: &Config) -> Option<(CommitId, BranchName)> {
        let forge =
            self.record_result("forge", forge::open(git, config), |forge| forge.describe())?;
        let base_head = git.read_current_branch().and_then(|current| {
            let base = config.base.clone().or(current).ok_or_else(|| {
                error_with_hint(
                    "HEAD is detached, so the base branch is unknown",
                    format!("switch to a branch, or set `base` in {CONFIG_FILE_NAME}"),
                )
            })?;
            Ok((forge.prepare_base(&base, false)?, base))
        });
        self.record_result("base", base_head, |(base_head, base)| {
            format!("{base} at {}", base_head.as_short_str())
        })
    }

    fn record_baseline(&mut self, setup: &[String], baseline: &BaselineReport) {
        if let Some(error) = &baseline.error {
            let (detail, output) = error.split_once('\n').unwrap_or((error, ""));
            let hint = describe_diagnoses(baseline.diagnoses.iter());
            return self.checks.push(DoctorCheck {
                name: "baseline",
                status: DoctorStatus::Fail,
                detail: detail.into(),
                hint,
                output: Some(output.to_owned()).filter(|output| !output.is_empty()),
            });
        }
        setup.iter().for_each(|command_line| self.add_success("set-up", command_line.clone()));
        for result in &baseline.results {
            let gate = &result.gate;
            let (status, outcome) = match result.status {
                GateStatus::Passed => (DoctorStatus::Ok, ""),
                GateStatus::Flaky => (DoctorStatus::Warn, " (flaky: it failed, then passed)"),
                GateStatus::Failed if gate.is_optional => {
                    (DoctorStatus::Warn, " (detected and fails on the base, so runs leave it out)")
                }
                GateStatus::Failed => (DoctorStatus::Fail, " (fails on the base)"),
            };
            self.checks.push(DoctorCheck {
                name: "gate",
                status,
                detail: format!("{}: {}{outcome}", gate.name, gate.command.trim_end()),
                hint: describe_diagnoses(select_diagnoses(&baseline.diagnoses, Some(gate))),
                output: (status != DoctorStatus::Ok).then(|| result.output.clone()),
            });
        }
    }

    /// Looks up the programs of the set-up and gate commands, without running them.
    fn check_programs(&mut self, git: &Git, setup: &[String], gates: &[Gate]) {
        let setup = setup.iter().map(|command_line| ("set-up", command_line.clone(), command_line));
        let gates = gates
            .iter()
            .map(|gate| ("gate", format!("{}: {}", gate.name, gate.command), &gate.command));
        for (name, detail, command_line) in setup.chain(gates) {
            match find_missing_program(command_line, git.root()) {
                None => self.add_success(name, detail),
                Some(program) => {
                    self.add_warning(
                        name,
                        detail,
                        format!("`{program}` is not found on PATH; install it, unless set-up does"),
                    );
                }
            }
        }
    }

    fn record_result<T>(
        &mut self,
        name: &'static str,
        result: Result<T>,
        format_detail: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        self.record_failure(name, result)
            .inspect(|value| self.add_success(name, format_detail(value)))
    }

    /// Records `result` as a check only if it is an error.
    fn record_failure<T>(&mut self, name: &'static str, result: Result<T>) -> Option<T> {
        let push_failure = |error: &anyhow::Error| {
            let hint = get_hint(error).map(str::to_owned);
            self.checks.push(DoctorCheck {
                name,
                status: DoctorStatus::Fail,
                detail: format!("{error:#}"),
                hint,
                output: None,
            });
        };
        result.inspect_err(push_failure).ok()
    }

    fn add_success(&mut self, name: &'static str, detail: String) {
        self.checks.push(DoctorCheck {
            name,
            status: DoctorStatus::Ok,
            detail,
            hint: None,
            output: None,
        });
    }

    fn add_warning(&mut self, name: &'static str, detail: String, hint: String) {
        self.checks.push(DoctorCheck {
            name,
            status: DoctorStatus::Warn,
            detail,
            hint: Some(hint),
            output: None,
        });
    }
}

/// Returns one line for each diagnosis, or `None` if there is none.
fn describe_diagnoses<'a>(diagnoses: impl Iterator<Item = &'a Diagnosis>) -> Option<String> {
    let lines = diagnoses.map(|Diagnosis { cause, .. }| {
        format!("{}; {}", cause.describe_problem(), cause.describe_fix())
    });
    lines.reduce(|text, line| format!("{text}\n{line}"))
}

/// Returns the first program of `command_line` if the shell cannot find it from `root`.
fn find_missing_program(command_line: &str, root: &Path) -> Option<String> {
    let word = shlex::Shlex::new(command_line).find(|word| !word.contains('='))?;
    let program = word.split([';', '&', '|', '<', '>']).next()?;
    if program.is_empty() || program.contains(['$', '`', '(', '~']) {
        return None;
    }
    let mut lookup = Command::new("/bin/sh");
    lookup.args(["-c", r#"command -v "$0""#, program]).current_dir(root).stdout(Stdio::null());
    (!lookup.status().ok_or_log(format_args!("look up `{program}`"))?.success())
        .then(|| program.to_owned())
}
