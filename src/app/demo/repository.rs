//! The demo's repository: a tiny blog, its plan and a scripted agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::config;
use crate::error::HintExt;
use crate::executor::sandbox;
use crate::git::{Git, GitCommand, REPOSITORY_VARIABLES};
use crate::logging::{self, LogError};
use crate::process::build_self_command;

pub(crate) const PLAN_FILE: &str = "demo.md";
/// The tag on the commit that the plan starts from.
pub(crate) const START_TAG: &str = "start";
/// The last unit's agent blocks for as long as this file exists.
const BLOCK_FILE: &str = "block";

const FILES: [(&str, &str); 7] = [
    (PLAN_FILE, include_str!("../../../plans-examples/demo.md")),
    ("scripted-agent.sh", include_str!("agent.sh")),
    ("posts/hello.md", "# Hello, World!\n\nThe first post.\n"),
    ("posts/shipping.md", "---\ntitle: Shipping While You Sleep\n---\n\nWrite the plan first.\n"),
    ("lib/title.sh", "title() { sed -n 's/^# //p' \"$1\" | head -n 1; }\n"),
    ("tests/heading_test.sh", "[ \"$(title posts/hello.md)\" = 'Hello, World!' ]\n"),
    (
        "check.sh",
        "for test in tests/*_test.sh; do\n    \
         cat lib/*.sh \"$test\" | sh -e || { echo \"FAIL $test\"; exit 1; }\n    \
         echo \"ok $test\"\ndone\n",
    ),
];

/// Disables the user's git configuration, such as signing and hooks.
const ISOLATED_GIT_ENV: [(&str, &str); 2] =
    [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")];

pub(crate) struct DemoRepository {
    pub git: Git,
    directory: PathBuf,
    log_filter: Option<String>,
}

impl DemoRepository {
    /// Creates the repository in a new temporary directory. The agent sleeps `delay_seconds` before
    /// each action. The runners log with `log_filter`.
    pub(crate) fn create(delay_seconds: &str, log_filter: Option<String>) -> Result<Self> {
        let directory = (tempfile::Builder::new().prefix("shipctl-demo-").tempdir())
            .context("cannot create a temporary directory for the demo")
            .with_hint("set TMPDIR to a writable directory")?;
        let directory = directory.keep().canonicalize()?;
        let (root, block_file) = (directory.join("blog"), directory.join(BLOCK_FILE));
        let config_yaml = format_config(delay_seconds, &block_file)?;
        for (name, text) in
            FILES.into_iter().chain([(config::CONFIG_FILE_NAME, config_yaml.as_str())])
        {
            let path = root.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text)?;
        }
        fs::write(block_file, "")?;
        let git_commands: [&[&str]; 6] = [
            &["init", "--quiet", "--initial-branch=main", "--template="],
            &["config", "user.name", "shipctl demo"],
            &["config", "user.email", "demo@example.com"],
            &["add", "--all", "--force"],
            &["commit", "--quiet", "--message", "Start a blog"],
            &["tag", START_TAG],
        ];
        for args in git_commands {
            let git = GitCommand::new(&root).args(args);
            ISOLATED_GIT_ENV.iter().fold(git, |git, (name, value)| git.env(name, value)).run()?;
        }
        Ok(Self { git: Git::discover(&root)?, directory, log_filter })
    }

    /// Builds a command that runs this executable with `args` in the repository, with its state
    /// directory outside the user's home.
    pub(super) fn build_shipctl_command(&self, args: &[&str]) -> Result<Command> {
        let mut command = build_self_command()?;
        command.args(args).current_dir(self.git.root()).stdin(Stdio::null()).envs(ISOLATED_GIT_ENV);
        command.env("XDG_STATE_HOME", self.directory.join("state"));
        command.envs(self.log_filter.iter().map(|filter| (logging::FILTER_VARIABLE, filter)));
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        Ok(command)
    }

    /// Lets the last unit's agent finish.
    pub(super) fn unblock_agent(&self) {
        fs::remove_file(self.directory.join(BLOCK_FILE)).ok_or_log("unblock the demo agent");
    }
}

fn format_config(delay_seconds: &str, block_file: &Path) -> Result<String> {
    let command = serde_json::to_string(&("sh", "scripted-agent.sh", delay_seconds, block_file))?;
    let has_sandbox = sandbox::detect_mechanism().ok_or_log("sandbox the demo").is_some();
    Ok(format!(
        "agent: scripted\nagents:\n  scripted:\n    command: {command}\n\
         gates:\n  test: sh check.sh\nmerge: runner\nsandbox:\n  enabled: {has_sandbox}\n"
    ))
}
