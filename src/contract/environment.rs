//! The conditions that an agent works under, so that it need not discover them by failing.

use std::time::Duration;

use serde::Serialize;

use crate::config::{NetworkMode, SandboxConfig};

#[derive(Clone, Debug, Default, Serialize)]
pub struct AgentEnvironment {
    /// The child's lease, which includes set-up.
    #[serde(with = "humantime_serde")]
    pub time_limit: Duration,
    pub setup_commands: Vec<String>,
    /// True if the last set-up of the unit failed.
    pub has_setup_failed: bool,
    /// The names of the services that run beside the agent.
    pub services: Vec<String>,
    pub sandbox: SandboxConfig,
    /// The names of the repository's hooks that run as gates.
    pub hooks: Vec<&'static str>,
    pub requires_sign_off: bool,
}

impl AgentEnvironment {
    /// Renders a markdown list. Only an agent that `is_writer` is told the commit rules.
    pub(super) fn render(&self, is_writer: bool) -> String {
        let time_limit = humantime::format_duration(Duration::from_secs(self.time_limit.as_secs()));
        let mut items = vec![
            format!("Time limit: {time_limit}, including set-up. You are stopped when it expires."),
            self.describe_setup(),
        ];
        if !self.services.is_empty() {
            items
                .push(format!("These services are running: {}.", format_code_list(&self.services)));
        }
        items.extend(self.describe_sandbox());
        if is_writer && !self.hooks.is_empty() {
            items.push(format!(
                "The repository's commit hooks ({}) do not run in this clone. They run afterwards as \
                 gates, on your change and your `title`.",
                format_code_list(&self.hooks)
            ));
        }
        if is_writer && self.requires_sign_off {
            items.push("The repository requires a sign-off: commit with `git commit -s`.".into());
        }
        items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
    }

    fn describe_setup(&self) -> String {
        let commands = format_code_list(&self.setup_commands);
        if self.setup_commands.is_empty() {
            "There are no set-up commands, so no dependencies were installed for you.".into()
        } else if self.has_setup_failed {
            format!("Set-up failed last time, so dependencies may be missing. It runs {commands}.")
        } else {
            format!("Set-up has installed the dependencies, with {commands}.")
        }
    }

    fn describe_sandbox(&self) -> Vec<String> {
        let sandbox = &self.sandbox;
        if !sandbox.enabled {
            return vec!["There is no sandbox. Change nothing outside this clone.".into()];
        }
        let mut files = "A sandbox confines you. You can write this clone, `$HOME` and `$TMPDIR`, which are \
                         private, and run the installed toolchains. You cannot read the user's files or \
                         credentials, or use `sudo`."
            .to_owned();
        for (access, paths) in [("write", &sandbox.write), ("read", &sandbox.read)] {
            let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            if !paths.is_empty() {
                files += &format!(" You can also {access} {}.", format_code_list(&paths));
            }
        }
        let mut network = match sandbox.network {
            NetworkMode::Open => "The network is unrestricted.",
            NetworkMode::Public => {
                "You can reach the internet, but not the services on the user's machine."
            }
            NetworkMode::Allowlist => "You can reach only the hosts that set-up needs.",
        }
        .to_owned();
        if sandbox.network == NetworkMode::Allowlist && !sandbox.hosts.is_empty() {
            network +=
                &format!(" These hosts are allowed too: {}.", format_code_list(&sandbox.hosts));
        }
        if sandbox.network != NetworkMode::Open && !sandbox.ports.is_empty() {
            network +=
                &format!(" These localhost ports are open: {}.", format_code_list(&sandbox.ports));
        }
        let advice =
            "If the sandbox denies something that you need, report it; do not work around it.";
        vec![files, network, advice.into()]
    }
}

fn format_code_list(items: &[impl ToString]) -> String {
    let format_item = |item: String| format!("`{}`", item.trim().replace('\n', "; "));
    items.iter().map(|item| format_item(item.to_string())).collect::<Vec<_>>().join(", ")
}
