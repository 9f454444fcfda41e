//! Runs any program as an agent: the prompt on stdin, the input in one file and the result in
//! another.

use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::environment;
use super::session::{
    Activity, AgentJob, LaunchSpec, Session, SessionAction, SessionPaths, SessionReport,
    describe_crash,
};
use crate::model::{ChildExit, Usage};

pub(crate) struct CommandSession {
    job: AgentJob,
    paths: SessionPaths,
}

impl CommandSession {
    pub(crate) fn new(job: &AgentJob, paths: &SessionPaths) -> Self {
        Self { job: job.clone(), paths: paths.clone() }
    }

    fn get_result_path(&self) -> PathBuf {
        self.paths.writable.join("result.json")
    }
}

impl Session for CommandSession {
    fn prepare_launch(&mut self) -> Result<LaunchSpec> {
        let AgentJob { agent, role, prompt, input, schema, .. } = &self.job;
        let command_line = agent.config.command.as_deref().unwrap_or_default();
        let (program, args) =
            command_line.split_first().context("the agent's `command` is empty")?;
        let mut env = environment::collect_granted_variables(&agent.config);
        let provider_urls = environment::find_urls_in_variables(&env);
        env.extend([
            ("SHIPCTL_ROLE".into(), role.as_str().into()),
            ("SHIPCTL_UNIT".into(), self.paths.key.owner.unit.as_str().into()),
            ("SHIPCTL_STEP".into(), self.paths.key.to_string().into()),
            ("SHIPCTL_INPUT".into(), self.paths.write_readable_file("input.json", input)?.into()),
            ("SHIPCTL_RESULT".into(), self.get_result_path().into()),
            ("SHIPCTL_STATE".into(), self.paths.state.clone().into()),
        ]);
        let prompt = format!(
            "{prompt}\n\n## How to give your result\n\nAs your last action, write your result to \
             the file `{}`: one JSON object and nothing else, valid against this schema.\n\n\
             ```json\n{}\n```\n",
            self.get_result_path().display(),
            schema.as_value()
        );
        Ok(LaunchSpec {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            env,
            temp_directory_variable: None,
            readable_paths: Vec::new(),
            writable_paths: environment::create_granted_paths(&agent.config),
            provider_urls,
            provider_hosts: &[],
            initial_actions: vec![SessionAction::WriteStdin(prompt), SessionAction::CloseStdin],
        })
    }

    fn handle_stdout_line(&mut self, line: &str) -> Vec<SessionAction> {
        vec![SessionAction::Log(Activity::Output { text: line.to_owned() })]
    }

    fn send_message(&mut self, _text: &str) -> Option<Vec<SessionAction>> {
        None
    }

    fn request_stop(&mut self) -> Option<Vec<SessionAction>> {
        None
    }

    /// Accepts the result file regardless of `status`, unless the process failed and the file is
    /// not valid JSON.
    fn build_report(&mut self, status: ExitStatus, stderr: &str) -> SessionReport {
        let is_valid_json =
            |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let exit = match environment::read_child_file(&self.get_result_path()) {
            Ok(Some(text)) if status.success() || is_valid_json(&text) => ChildExit::Answered(text),
            _ if !status.success() => describe_crash(status, stderr),
            Ok(_) => ChildExit::NoResult,
            Err(error) => ChildExit::InvalidResult(format!("cannot read the result file: {error}")),
        };
        SessionReport { exit, usage: Usage::default(), conversation: None }
    }
}
