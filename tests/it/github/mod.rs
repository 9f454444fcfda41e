//! Tests of units that land through pull requests, against a fake GitHub server.

mod checks;
mod client_boundary;
mod comments;
mod conformance;
mod crash_sweep;
mod fake;
mod faults;
mod logging;
mod merge;
mod merge_queue;
mod preflight;
mod pull_requests;
mod waivers;

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use self::fake::{API_ROOT, FakeGithub, GithubState, TOKEN};
use crate::support::{BackgroundProcess, CommandOutput, PLAN_FILE, ProjectFixture, wait_until};

const REVIEW_WITH_ONE_FINDING: [&str; 2] = [
    r#"verdict=request_changes findings='{"severity":"major","file":"U1.txt","line":1,"message":"Name the limit."}'"#,
    "",
];

/// A project whose `origin` is on a fake GitHub server.
struct GithubFixture {
    project: ProjectFixture,
    server: FakeGithub,
}

impl GithubFixture {
    fn new(units: &[&str]) -> Self {
        let mut project = ProjectFixture::new(units);
        let server = FakeGithub::start(GithubState::new(add_origin(&project)));
        project.repo.env.insert("GH_TOKEN".into(), TOKEN.into());
        let mut fixture = Self { project, server };
        fixture.set_github_config(json!({}));
        fixture
    }

    /// Sets keys under `github`.
    fn set_github_config(&mut self, overrides: Value) {
        let mut github =
            json!({"repo": "acme/app", "api": format!("{}{API_ROOT}", self.server.origin)});
        github.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        self.project.set_config("github", github);
    }

    /// Routes git's fetches and pushes through the fake server too.
    fn with_http_remote(self) -> Self {
        self.run_git(&[
            "remote",
            "set-url",
            "origin",
            &format!("{}/acme/app.git", self.server.origin),
        ]);
        self
    }

    fn without_merge_permission(mut self) -> Self {
        self.project.set_config("merge", Value::Null);
        self
    }

    fn lock_state(&self) -> impl DerefMut<Target = GithubState> {
        self.server.lock_state()
    }

    /// Gives the plan's first unit an issue.
    fn with_issue(self, number: u64) -> Self {
        let goal = "- **Goal**: Build U1.\n";
        self.write_file(
            PLAN_FILE,
            self.read_file(PLAN_FILE).replace(goal, &format!("{goal}- **Issue**: #{number}\n")),
        );
        self
    }

    /// Commits to the base and pushes it, before any unit starts.
    fn commit_to_base(&self, files: &[(&str, &str)]) {
        self.commit_files("more", files);
        self.run_git(&["tag", "-f", "start"]);
        self.run_git(&["push", "-qf", "--no-verify", "origin", "main", "start"]);
    }

    fn start_run_with_wait(&self) -> BackgroundProcess {
        self.spawn_shipctl(&["run", PLAN_FILE, "--wait"])
    }

    /// A process that a killed runner has just forked holds the run lock until it calls `exec`.
    fn wait_for_run_lock_release(&self) {
        let Ok(lock) = File::open(self.path.join(".git/shipctl/locks/run-widget")) else { return };
        wait_until("the run lock is released", || lock.try_lock().is_ok());
        // Closing the file might not release the lock, since this process forks too.
        lock.unlock().unwrap();
    }

    fn kill_runner(&self, run: BackgroundProcess) {
        drop(run);
        self.wait_for_run_lock_release();
    }

    /// Blocks until `unit` is in the state `wait_reason` with a cause that contains
    /// `expected_cause`.
    #[track_caller]
    fn wait_until_waiting(&self, unit: &str, wait_reason: &str, expected_cause: &str) {
        wait_until(&format!("{unit} waits on {wait_reason}: {expected_cause}"), || {
            let output = self.run_shipctl(&["status", unit, "--json"]);
            let status: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
            let state = &status["units"][0]["state"];
            assert_ne!(state["kind"], "ending", "{state}");
            state["name"] == wait_reason
                && state["cause"].as_str().is_some_and(|cause| cause.contains(expected_cause))
        });
    }
}

impl Deref for GithubFixture {
    type Target = ProjectFixture;

    fn deref(&self) -> &ProjectFixture {
        &self.project
    }
}

/// Creates a bare copy of the repository and adds it as `origin`.
fn add_origin(project: &ProjectFixture) -> PathBuf {
    let bare_path = project.root.join("origin.git");
    project.run_git(&[
        "init",
        "-q",
        "--bare",
        "--template=",
        "-b",
        "main",
        bare_path.to_str().unwrap(),
    ]);
    project.run_git(&["remote", "add", "origin", bare_path.to_str().unwrap()]);
    project.run_git(&["push", "-q", "origin", "main", "start"]);
    bare_path
}

/// Writes the file from a subprocess. A fork on another test's thread would inherit an open
/// descriptor, and running the file would fail with `ETXTBSY`.
fn write_executable(path: &Path, script: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let write_command = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0""#;
    CommandOutput::from_command(
        Command::new("sh").args(["-c", write_command]).arg(path).arg(script),
    )
    .assert_exit_code(0);
}
