//! The steps of a project's CI files that the detected commands do not include.

use anyhow::Result;

use super::ci::{CiConfig, runs_in};
use super::directory::Directory;
use super::projects::detect_toolchains;
use super::shell::{ShellCommand, parse_script};
use crate::git::Git;
use crate::ids::CommitId;

/// Tasks that prepare or report on a job, and judge nothing.
const AUXILIARY_TASKS: &str = "echo,printf,cat,ls,pwd,set,export,exit,true,false,:,source,.,mkdir,\
    dirname,sort,xargs,uname,cp,mv,rm,chmod,sed,awk,grep,jq,tee,tar,sleep,which,git,gh,rustup,nvm,enable,install,ci,i,add,\
    config,pip install,pipx,uv sync,uv pip,uv tool,uv python,uv venv,poetry install,poetry config,\
    go mod,go get,go install,cargo install,composer install,bundle,activate,codecov,coveralls";

/// An action whose name contains one of these prepares or reports on a job.
const AUXILIARY_ACTION_KEYWORDS: [&str; 11] = [
    "label",
    "scorecard",
    "checkout",
    "setup",
    "install",
    "cache",
    "artifact",
    "toolchain",
    "codecov",
    "coveralls",
    "harden",
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OmittedStep {
    pub file: String,
    /// A shell command, or `uses` and the name of an action.
    pub description: String,
}

/// Lists what the CI files of `commit` run, and its detected set-up and gates do not. Commands are
/// compared by directory, program and subcommand, so a variant with other options is not listed.
pub(crate) fn list_omitted_steps(git: &Git, commit: &CommitId) -> Result<Vec<OmittedStep>> {
    let root = Directory::open_root(git, commit)?;
    let ci = CiConfig::load(&root)?;
    let mut detected_tasks = Vec::new();
    for toolchain in detect_toolchains(&root, &ci)? {
        let scripts = toolchain.list_gates().into_iter().map(|gate| gate.command);
        let scripts = scripts.chain(toolchain.get_setup_command());
        let commands = scripts.flat_map(|script| parse_script(&script, ""));
        let tasks = commands.map(|command| command.get_task()).chain(toolchain.implied_tasks);
        detected_tasks.extend(tasks.map(|task| (toolchain.directory.clone(), task)));
    }
    let is_omitted = |command: &&ShellCommand| {
        let task = command.get_task();
        !AUXILIARY_TASKS.split(',').any(|auxiliary| auxiliary == task)
            && !command.has_word("--version")
            && !detected_tasks
                .iter()
                .any(|(path, detected)| *detected == task && runs_in(command, path))
    };
    let mut steps: Vec<OmittedStep> = Vec::new();
    for file in &ci.files {
        let commands = file.commands.iter().filter(is_omitted).map(|command| {
            match command.directory.as_str() {
                "" => command.text.clone(),
                directory => format!("cd {directory} && {}", command.text),
            }
        });
        let actions = file.actions.iter().filter(|action| {
            !action.starts_with("./.github/workflows/")
                && !AUXILIARY_ACTION_KEYWORDS.iter().any(|keyword| action.contains(keyword))
        });
        for description in commands.chain(actions.map(|action| format!("uses {action}"))) {
            if steps.iter().all(|step| step.description != description) {
                steps.push(OmittedStep { file: file.path.clone(), description });
            }
        }
    }
    Ok(steps)
}
