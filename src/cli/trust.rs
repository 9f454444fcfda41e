//! `shipctl trust`, and the prompt that other commands show for untrusted settings.

use std::ops::ControlFlow;

use anyhow::Result;

use super::exit_code::Exit;
use super::output::{print_stderr, print_stdout};
use crate::app::repository::discover_repository;
use crate::config::trust::{PrivilegedSetting, TrustStatus, TrustStore};
use crate::config::{CONFIG_FILE_NAME, Config};
use crate::logging::LogError;
use crate::ui::prompt::{self, PromptError};

/// Show the privileged settings, and accept them for this clone
///
/// A privileged setting runs a command outside the sandbox, or widens what children can access. Values
/// that you wrote in this clone are already trusted. Values that arrived by a clone, a pull or a merge
/// take effect only after you accept them.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shipctl trust --check\n  shipctl trust")]
pub(crate) struct TrustArgs {
    /// Only show the settings, and exit 1 if one is untrusted
    #[arg(long)]
    check: bool,
    /// Remove every acceptance that this clone has stored
    #[arg(long, conflicts_with = "check")]
    revoke: bool,
}

pub(crate) fn run_trust_command(args: &TrustArgs) -> Result<Exit> {
    let git = discover_repository()?;
    let store = TrustStore::new(&git);
    if args.revoke {
        store.clear()?;
        print_stdout("Revoked every acceptance. Values written in this clone are still trusted.");
        return Ok(Exit::Success);
    }
    let TrustStatus { trusted, untrusted } =
        TrustStatus::evaluate(&git, &Config::load(git.root())?)?;
    if !args.check {
        store.insert(&trusted)?;
        store.insert(&untrusted)?;
    }
    if trusted.is_empty() && untrusted.is_empty() {
        print_stdout("This checkout has no privileged settings.");
    }
    let untrusted_heading = if args.check {
        "Not trusted; `shipctl trust` accepts them:"
    } else {
        "Accepted for this clone:"
    };
    for (heading, settings) in [("Already trusted:", &trusted), (untrusted_heading, &untrusted)] {
        if !settings.is_empty() {
            print_stdout(format_settings(heading, settings));
        }
    }
    Ok(Exit::from_passed(!args.check || untrusted.is_empty()))
}

/// Fails if a privileged setting is untrusted, unless the user accepts it at a terminal. Breaks if
/// the user interrupts the prompt.
pub(super) fn confirm_trust(allows_prompt: bool) -> Result<ControlFlow<Exit>> {
    // The command reports these errors itself, or does not need the config.
    let loaded = discover_repository().and_then(|git| Ok((Config::load(git.root())?, git)));
    let Some((config, git)) = loaded.ok_or_log("load the config to check its trust") else {
        return Ok(ControlFlow::Continue(()));
    };
    let status = TrustStatus::evaluate(&git, &config)?;
    if !status.untrusted.is_empty() && allows_prompt && prompt::can_prompt() {
        let heading = format!(
            "{CONFIG_FILE_NAME} has privileged settings that were not written in this clone:"
        );
        print_stderr(format_settings(&heading, &status.untrusted));
        match prompt::prompt_confirmation("Trust these settings?".into(), false) {
            Ok(true) => {
                return TrustStore::new(&git).insert(&status.untrusted).map(ControlFlow::Continue);
            }
            Ok(false) | Err(PromptError::Unreadable) => {}
            Err(PromptError::Interrupted) => return Ok(ControlFlow::Break(Exit::Interrupted)),
        }
    }
    status.ensure_trusted().map(ControlFlow::Continue)
}

/// Formats one line per setting, and the effect once after each group of settings that share it.
fn format_settings(heading: &str, settings: &[PrivilegedSetting]) -> String {
    let mut lines = vec![heading.to_owned()];
    for group in settings.chunk_by(|first, second| first.effect == second.effect) {
        lines.extend(group.iter().map(|setting| format!("  {setting}")));
        lines.push(format!("      {}", console::style(group[0].effect).dim()));
    }
    lines.join("\n")
}
