//! Lists the settings that run a command outside the sandbox, or widen what a child can access.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::config::executor::{ExecutorConfig, KubernetesConfig, SshConfig};
use crate::config::model::Config;
use crate::config::sandbox::{NetworkMode, SandboxConfig};
use crate::git::Git;
use crate::home::{expand_tilde, get_home_directory};
use crate::text;

pub(super) const NOTIFY_KEY: &str = "notify";

/// One scalar value of a privileged key. Each item of a list is a separate setting, so that adding
/// an item does not make the user the author of the other items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PrivilegedSetting {
    /// The dotted path of the key, such as `sandbox.read`.
    pub key: String,
    pub value: String,
    /// What the value permits, as a phrase for the user.
    pub effect: &'static str,
}

/// A committed file that the `notify` command names, and so runs outside the sandbox.
pub(super) struct NotifyScript {
    pub path: String,
    pub content: Vec<u8>,
}

#[derive(Default)]
struct SettingList(Vec<PrivilegedSetting>);

/// `root` is the checkout, against which relative paths are resolved.
pub(super) fn list_config_settings(config: &Config, root: &Path) -> Result<Vec<PrivilegedSetting>> {
    // The patterns are exhaustive, so that a new key does not compile until it is classified.
    let Config {
        notify,
        sandbox,
        executor,
        copy,
        agents,
        github,
        // These commands run in the sandbox.
        setup: _,
        gates: _,
        services: _,
        commit_hooks: _,
        // These grant no access.
        agent: _,
        roles: _,
        deny: _,
        forge: _,
        base: _,
        merge: _,
        jobs: _,
        review: _,
        budget: _,
        orchestrator: _,
        guard: _,
    } = config;
    let SandboxConfig { enabled, write, read, env, ports, network, hosts } = sandbox;
    let mut list = SettingList::default();
    list.add(NOTIFY_KEY, notify, "runs outside the sandbox, with your permissions")?;
    list.add("sandbox.enabled", (!enabled).then_some(false), "children get all your permissions")?;
    list.add("sandbox.write", write, "children can write this path")?;
    list.add("sandbox.read", read, "children can read this path")?;
    list.add("sandbox.env", env, "children get this variable")?;
    list.add("sandbox.ports", ports, "children can connect to this port of your machine")?;
    list.add("sandbox.hosts", hosts, "children can connect to this host")?;
    let open_network = (*network == NetworkMode::Open).then_some(network);
    list.add("sandbox.network", open_network, "children can connect to every address")?;
    list.add("copy", copy, "children can read these untracked files")?;
    for (name, agent) in agents {
        list.add(&format!("agents.{name}.env"), &agent.env, "the agent gets this variable")?;
        list.add(&format!("agents.{name}.write"), &agent.write, "the agent can write this path")?;
        let files = list_home_files(agent.command.as_deref().unwrap_or_default(), root);
        let effect = "the agent can read this file and its directory";
        list.add(&format!("agents.{name}.command"), files, effect)?;
    }
    list.add("github.api", &github.api_url, "this server receives your token")?;
    match executor {
        ExecutorConfig::Local => {}
        ExecutorConfig::Ssh(ssh) => list.add_executor::<SshConfig>("ssh", ssh)?,
        ExecutorConfig::Kubernetes(cluster) => {
            list.add_executor::<KubernetesConfig>("kubernetes", cluster)?;
        }
    }
    Ok(list.0)
}

/// Lists the files in `HEAD` that are arguments of the `notify` command.
pub(super) fn list_notify_scripts(git: &Git, config: &Config) -> Result<Vec<NotifyScript>> {
    let Some(command) = &config.notify else { return Ok(Vec::new()) };
    let Some(head) = git.find_commit("HEAD")? else { return Ok(Vec::new()) };
    let words = shlex::split(command).unwrap_or_default();
    let mut scripts = Vec::<NotifyScript>::new();
    for word in words.iter().flat_map(|word| word.split([';', '&', '|', '(', ')'])) {
        let path = word.trim_start_matches("./");
        if scripts.iter().all(|script| script.path != path)
            && let Some(content) = git.read_blob(&head.id, path)?
        {
            scripts.push(NotifyScript { path: path.to_owned(), content });
        }
    }
    Ok(scripts)
}

/// Lists the words of `command` that name a file in the home directory but outside the checkout
/// `root`. The sandbox makes an agent's program readable, with the files beside it.
fn list_home_files(command: &[String], root: &Path) -> Vec<String> {
    let Ok(home) = get_home_directory().canonicalize() else { return Vec::new() };
    let shell_words =
        command.iter().flat_map(|argument| shlex::split(argument).unwrap_or_default());
    let is_home_file = |word: &String| {
        let path = root.join(expand_tilde(Path::new(&word.replacen("$HOME", "~", 1))));
        path.canonicalize()
            .is_ok_and(|path| path.starts_with(&home) && !path.starts_with(root) && path.is_file())
    };
    command.iter().cloned().chain(shell_words).filter(is_home_file).collect()
}

impl NotifyScript {
    pub(super) fn to_setting(&self) -> PrivilegedSetting {
        PrivilegedSetting {
            key: "notify script".into(),
            value: format!("{} (SHA-256 {})", self.path, text::compute_digest(&self.content, 32)),
            effect: "`notify` runs this version of the file",
        }
    }
}

impl SettingList {
    fn add(&mut self, key: &str, value: impl Serialize, effect: &'static str) -> Result<()> {
        self.add_scalars(key, &serde_json::to_value(value)?, effect);
        Ok(())
    }

    /// Omits the fields that have their default, so that a field which a later version adds needs no
    /// new approval.
    fn add_executor<T: Default + Serialize>(&mut self, kind: &str, config: &T) -> Result<()> {
        const EFFECT: &str = "selects where your code is sent, and with which access";
        let (mut fields, defaults) =
            (serde_json::to_value(config)?, serde_json::to_value(T::default())?);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|name, value| defaults.get(name) != Some(&*value));
        }
        self.add("executor", kind, "children run on other machines, with your credentials")?;
        self.add(&format!("executor.{kind}"), fields, EFFECT)
    }

    fn add_scalars(&mut self, key: &str, value: &Value, effect: &'static str) {
        let value = match value {
            Value::Null => return,
            Value::Array(items) => {
                return items.iter().for_each(|item| self.add_scalars(key, item, effect));
            }
            Value::Object(fields) => {
                return fields.iter().for_each(|(name, value)| {
                    self.add_scalars(&format!("{key}.{name}"), value, effect);
                });
            }
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        let setting = PrivilegedSetting { key: key.to_owned(), value, effect };
        if !self.0.contains(&setting) {
            self.0.push(setting);
        }
    }
}

/// Formats `key: value` on one line. Non-printing characters are escaped and not removed, so the
/// user sees all of the value that they accept.
impl fmt::Display for PrivilegedSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        format!("{}: {}", self.key, self.value).chars().try_for_each(|character| match character {
            '"' | '\'' | '\\' => write!(f, "{character}"),
            _ => write!(f, "{}", character.escape_debug()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_settings(yaml: &str) -> Vec<String> {
        let settings =
            list_config_settings(&Config::parse(yaml).unwrap(), Path::new("/repo")).unwrap();
        settings.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_privileged_key_is_listed_per_value() {
        for (yaml, expected) in [
            ("notify: say done", &["notify: say done"][..]),
            ("sandbox: {enabled: false}", &["sandbox.enabled: false"]),
            ("sandbox: {write: [/a, /b, /a]}", &["sandbox.write: /a", "sandbox.write: /b"]),
            ("sandbox: {read: [~/.aws]}", &["sandbox.read: ~/.aws"]),
            ("sandbox: {env: [NPM_TOKEN]}", &["sandbox.env: NPM_TOKEN"]),
            ("sandbox: {ports: [5432]}", &["sandbox.ports: 5432"]),
            ("sandbox: {hosts: [example.com]}", &["sandbox.hosts: example.com"]),
            ("sandbox: {network: open}", &["sandbox.network: open"]),
            ("copy: [.env]", &["copy: .env"]),
            ("agents: {a: {env: [K], write: [/s]}}", &["agents.a.env: K", "agents.a.write: /s"]),
            ("github: {api: 'https://example.com'}", &["github.api: https://example.com"]),
            ("executor: {ssh: {options: [-v]}}", &["executor: ssh", "executor.ssh.options: -v"]),
            (
                "executor: {kubernetes: {pod: {volumes: [{hostPath: {path: /}}]}}}",
                &["executor: kubernetes", "executor.kubernetes.pod.volumes.hostPath.path: /"],
            ),
        ] {
            assert_eq!(format_settings(yaml), expected, "{yaml}");
        }
    }

    #[test]
    fn confined_commands_and_restrictions_are_not_privileged() {
        let yaml = "{setup: [a], gates: {test: b}, services: {db: {run: c}}, executor: local, \
                    agents: {a: {command: [d]}}, sandbox: {enabled: true, network: allowlist}}";
        assert_eq!(format_settings(yaml), [""; 0]);
    }

    #[test]
    fn non_printing_characters_are_escaped() {
        assert_eq!(
            format_settings(r#"notify: "a\r\e[2K\u202e'b'\nc""#),
            [r"notify: a\r\u{1b}[2K\u{202e}'b'\nc"]
        );
    }
}
