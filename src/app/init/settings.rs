//! The `.shipctl.yml` that `init` writes.

use std::collections::BTreeSet;

use crate::config::detection::OmittedStep;
use crate::config::{Budget, BuiltinAgent, Gate};

pub(crate) struct DetectedSettings {
    pub agent: Option<BuiltinAgent>,
    pub setup: Vec<String>,
    pub gates: Vec<Gate>,
    pub omitted_steps: Vec<OmittedStep>,
    /// The ports of local services. They are only proposed, because a port may be that of a
    /// development database.
    pub ports: BTreeSet<u16>,
    /// The GitHub repository that would receive pull requests, or `None` for the local forge.
    pub forge_repository: anyhow::Result<Option<String>>,
    pub runner_merges: bool,
}

impl DetectedSettings {
    /// A setting that was not detected is written as a comment, so that each run still tries to
    /// detect it.
    pub(crate) fn to_yaml(&self) -> String {
        let agent = self
            .agent
            .map_or("# agent: claude".into(), |agent| format!("agent: {}", agent.as_str()));
        let mut setup: String = match &self.setup[..] {
            [] => "# setup: [npm ci]\n".into(),
            lines => format_yaml_block(
                "setup",
                lines.iter().map(|line| format!("- {}", format_yaml_scalar(line))),
            ),
        };
        let format_gate = |gate: &Gate| {
            format!("{}: {}", format_yaml_scalar(&gate.name), format_yaml_scalar(&gate.command))
        };
        let mut gates: String = match &self.gates[..] {
            [] => "# gates: {test: make test}\n".into(),
            gates => format_yaml_block("gates", gates.iter().map(format_gate)),
        };
        // A configured gate is never left out, so a lint that fails on the base would block every unit.
        if self.gates.iter().any(|gate| gate.is_optional) {
            setup = format_yaml_comment(&setup);
            gates = "# Each run detects these, and leaves out a lint or type check that fails on the base.\n\
                     # Uncomment them to require them all.\n"
                .to_owned()
                + &format_yaml_comment(&gates);
        }
        let ports = self.format_ports_setting().map_or_else(String::new, |setting| {
            format!("# Services on this host that children may reach.\n# {setting}\n\n")
        });
        // `merge: person` is not written, because it would override `--merge runner`.
        let merge = if self.runner_merges { "merge: runner" } else { "# merge: runner" };
        let Budget { unit_timeout, max_usd, .. } = Budget::default();
        let unit_timeout = humantime::format_duration(unit_timeout);
        format!(
            "# Settings for shipctl. Every key is optional; `shipctl schema` describes them all.\n\n\
             # Who writes and reviews the code: claude, codex or pi.\n{agent}\n\n\
             # Run in each workspace and gate checkout.\n{setup}\n\
             # All of these must pass on the tree that lands.\n{gates}\n\
             # With this, shipctl merges each unit that passes. Without it, you do.\n{merge}\n\n\
             # Untracked files that a workspace needs. They are never committed.\n# copy: [.env]\n\n\
             {ports}\
             # For each unit. usd caps only what is billed to an API key.\n\
             # budget: {{unit: {unit_timeout}, usd: {max_usd}}}\n"
        )
    }

    /// Formats the setting that would open `ports`, if there are any.
    pub(crate) fn format_ports_setting(&self) -> Option<String> {
        let ports: Vec<_> = self.ports.iter().map(u16::to_string).collect();
        (!ports.is_empty()).then(|| format!("sandbox: {{ports: [{}]}}", ports.join(", ")))
    }
}

fn format_yaml_comment(text: &str) -> String {
    text.lines().map(|line| format!("# {}\n", line.trim_start_matches("# "))).collect()
}

fn format_yaml_block(key: &str, lines: impl Iterator<Item = String>) -> String {
    format!("{key}:\n") + &lines.map(|line| format!("  {line}\n")).collect::<String>()
}

fn format_yaml_scalar(text: &str) -> String {
    yaml_serde::to_string(text).expect("a string is serializable").trim_end().into()
}
