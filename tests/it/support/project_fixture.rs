//! A repository with a plan, a config and a scripted agent, ready for `shipctl run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{BINARY, CommandOutput, TestRepo, wait_until};

pub const PLAN_FILE: &str = "widget.md";

pub struct ProjectFixture {
    pub repo: TestRepo,
    /// Contains the agent's scripts and the records of its calls. Writable by children.
    pub script_directory: PathBuf,
    config: Value,
}

/// One run of the scripted agent.
pub struct AgentCall {
    pub prompt: String,
    pub input: Value,
    /// The names of the top-level entries of its workspace.
    pub workspace_entries: Vec<String>,
}

/// A command in the background, in a process group of its own.
pub struct BackgroundProcess {
    child: Child,
    output_paths: [PathBuf; 2],
}

impl ProjectFixture {
    /// Each element of `units` is an id followed by its dependencies: `["U1", "U2 U1"]`.
    pub fn new(units: &[&str]) -> Self {
        Self::from_repo(TestRepo::new(), units)
    }

    /// The config has `merge: runner` and no gates, and is not committed.
    pub fn from_repo(repo: TestRepo, units: &[&str]) -> Self {
        let script_directory = repo.root.join("scripts");
        fs::create_dir(&script_directory).unwrap();
        fs::write(script_directory.join("agent.sh"), include_str!("agent.sh")).unwrap();
        let config = json!({
            "agent": "scripted",
            "agents": {"scripted": {"command": ["sh", script_directory.join("agent.sh"), script_directory]}},
            "merge": "runner",
            "gates": {},
            "sandbox": {"write": [script_directory]},
        });
        repo.write_file(".git/info/exclude", ".shipctl.yml\n");
        repo.commit_files("start", &[(PLAN_FILE, &generate_plan(units))]);
        repo.run_git(&["tag", "start"]);
        let mut fixture = Self { repo, script_directory, config };
        fixture.set_config("merge", "runner");
        fixture
    }

    /// Sets a key of `.shipctl.yml`. Null removes it.
    pub fn set_config(&mut self, key: &str, value: impl Into<Value>) {
        let settings = self.config.as_object_mut().unwrap();
        settings.insert(key.into(), value.into());
        settings.retain(|_, value| !value.is_null());
        // Replaced atomically, because a runner may read it at any time.
        self.repo.write_file(".git/settings", self.config.to_string());
        fs::rename(self.path.join(".git/settings"), self.path.join(".shipctl.yml")).unwrap();
    }

    /// Sets the shell script for each turn of `role`; the last repeats. `agent.sh` defines the
    /// available functions.
    pub fn script_agent(&self, unit: &str, role: &str, turns: &[&str]) {
        for (number, turn) in (1..).zip(turns) {
            fs::write(self.script_directory.join(format!("{unit}-{role}.{number}.sh")), turn)
                .unwrap();
        }
    }

    /// Installs `script` as the executable `name`, first on PATH. The script itself sees the
    /// original PATH.
    pub fn install_stub(&mut self, name: &str, script: &str) {
        let (bin, path) = (self.root.join("bin"), std::env::var("PATH").unwrap());
        self.write_file(bin.join(name), format!("#!/bin/sh\nPATH='{path}'\n{script}\n"));
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.repo.env.insert("PATH".into(), format!("{}:{path}", bin.display()).into());
    }

    #[track_caller]
    pub fn run_plan(&self, flags: &[&str]) -> CommandOutput {
        self.run_shipctl(&[&["run", PLAN_FILE], flags].concat())
    }

    pub fn spawn_shipctl(&self, args: &[&str]) -> BackgroundProcess {
        let create_file = || tempfile::NamedTempFile::new_in(&self.root).unwrap().keep().unwrap();
        let ((stdout, stdout_path), (stderr, stderr_path)) = (create_file(), create_file());
        let mut command = self.build_command(BINARY);
        command.args(args).process_group(0).stdout(Stdio::from(stdout)).stderr(Stdio::from(stderr));
        BackgroundProcess {
            child: command.spawn().unwrap(),
            output_paths: [stdout_path, stderr_path],
        }
    }

    /// Waits until the role's script has reached `hold`.
    #[track_caller]
    pub fn wait_until_paused(&self, unit: &str, role: &str) {
        let marker_path = self.script_directory.join(format!("{unit}-{role}.held"));
        wait_until(&format!("{unit}'s {role} child holds"), || marker_path.exists());
    }

    /// Resumes every agent that is paused in `hold` without an argument.
    pub fn release_agents(&self) {
        fs::write(self.script_directory.join("go"), "").unwrap();
    }

    /// Lists all agent calls, oldest first, as `U1 coding`.
    pub fn list_calls(&self) -> Vec<String> {
        self.read_call_fields().iter().map(|fields| fields[..2].join(" ")).collect()
    }

    /// Returns call number `turn` (1-based) of `role`.
    #[track_caller]
    pub fn get_call(&self, unit: &str, role: &str, turn: usize) -> AgentCall {
        let read_record = |kind| {
            let file = self.script_directory.join(format!("{unit}-{role}.{turn}.{kind}"));
            fs::read_to_string(file).unwrap_or_else(|_| panic!("only {:?}", self.list_calls()))
        };
        AgentCall {
            prompt: read_record("prompt"),
            input: serde_json::from_str(&read_record("input")).unwrap(),
            workspace_entries: read_record("entries").lines().map(Into::into).collect(),
        }
    }

    /// Whether every agent process that was started has exited.
    pub fn have_agents_exited(&self) -> bool {
        let pids = self.read_call_fields().into_iter().map(|fields| fields[2].parse().unwrap());
        pids.map(Pid::from_raw).all(|pid| kill(pid, None).is_err())
    }

    /// The unit as `status --json` lists it.
    #[track_caller]
    pub fn get_unit_status(&self, id: &str) -> Value {
        self.run_shipctl(&["status", id, "--json"]).assert_exit_code(0).parse_json()["units"][0]
            .take()
    }

    /// The name of the unit's state, or `pending`.
    #[track_caller]
    pub fn get_state(&self, id: &str) -> String {
        self.get_unit_status(id)["state"]["name"].as_str().unwrap_or("pending").into()
    }

    #[track_caller]
    pub fn get_branch(&self, id: &str) -> String {
        self.get_unit_status(id)["branch"].as_str().unwrap().into()
    }

    /// Lists the full messages of the new commits on `main`, oldest first.
    #[track_caller]
    pub fn list_landed_messages(&self) -> Vec<String> {
        let log = self.run_git(&["log", "--reverse", "--format=%B%x00", "start..main"]);
        log.split('\0')
            .map(str::trim)
            .filter(|message| !message.is_empty())
            .map(Into::into)
            .collect()
    }

    /// The logs of all children so far, as their supervisors wrote them.
    pub fn read_child_logs(&self) -> String {
        let args = ["-c", "cat .git/shipctl/steps/*/*/*/*/log.jsonl"];
        CommandOutput::from_command(self.build_command("sh").args(args)).stdout
    }

    /// Returns the contents of `file` at `revision`, if it exists.
    pub fn read_file_at(&self, revision: &str, file: &str) -> Option<String> {
        let output = CommandOutput::from_command(
            self.build_command("git").args(["show", &format!("{revision}:{file}")]),
        );
        (output.exit_code == Some(0)).then(|| output.stdout.trim().to_owned())
    }

    fn read_call_fields(&self) -> Vec<Vec<String>> {
        let calls = fs::read_to_string(self.script_directory.join("calls")).unwrap_or_default();
        calls.lines().map(|line| line.split(' ').map(Into::into).collect()).collect()
    }
}

impl std::ops::Deref for ProjectFixture {
    type Target = TestRepo;

    fn deref(&self) -> &TestRepo {
        &self.repo
    }
}

impl BackgroundProcess {
    /// Sends the signal to the process group, as a terminal does.
    pub fn send_signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// Returns the stdout and stderr written so far.
    pub fn read_output(&self) -> String {
        self.output_paths.iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    #[track_caller]
    pub fn wait(mut self) -> CommandOutput {
        wait_until("the command has exited", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] =
            self.output_paths.each_ref().map(|file| fs::read_to_string(file).unwrap());
        assert!(!stderr.contains("panicked at"), "{stderr}");
        CommandOutput { exit_code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

/// Dropping the value sends SIGKILL.
impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub fn generate_plan(units: &[&str]) -> String {
    let format_unit = |format_unit: &&str| {
        let (id, dependencies) = format_unit.split_once(' ').unwrap_or((format_unit, "None"));
        let dependencies = dependencies.replace(' ', ", ");
        format!(
            "\n### {id}. Part {}\n\n- **Goal**: Build {id}.\n- **Dependencies**: {dependencies}\n",
            &id[1..]
        )
    };
    format!("# Widget\n{}", units.iter().map(format_unit).collect::<String>())
}
