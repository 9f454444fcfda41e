//! `shipctl hook`

use anyhow::Result;

use super::exit_code::Exit;
use super::output::{print_stderr, print_stdout};
use crate::app::repository::discover_repository;
use crate::guard::{self, GuardHook};
use crate::text::strip_control_characters;
use crate::ui::guard::{format_guard_finding, format_guard_summary};

#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  shipctl hook install")]
pub(crate) enum HookCommand {
    /// Run the guard before each push, and keep any existing hook running
    #[command(after_help = "Example:\n  shipctl hook install")]
    Install,
    /// Remove the guard from the pre-push hook
    #[command(after_help = "Example:\n  shipctl hook uninstall")]
    Uninstall,
    /// The command that the hook runs
    #[command(hide = true)]
    PrePush { remote: String },
}

pub(crate) fn run_hook_command(command: HookCommand) -> Result<Exit> {
    let git = discover_repository()?;
    let mut exit = Exit::Success;
    match command {
        HookCommand::Install => {
            let hook = GuardHook::locate(&git)?;
            hook.install()?;
            print_stdout(format_args!(
                "The guard now runs before each push, from {}",
                hook.path.display()
            ));
        }
        HookCommand::Uninstall => {
            let hook = GuardHook::locate(&git)?;
            let state = if hook.uninstall()? { "is no longer" } else { "was not" };
            print_stdout(format_args!("The guard {state} in {}", hook.path.display()));
        }
        HookCommand::PrePush { remote } => {
            let refs = std::io::read_to_string(std::io::stdin())?;
            for (name, range) in guard::parse_pushed_ranges(&git, &remote, &refs)? {
                let report = guard::check_range(&git, &range, false)?;
                if !report.findings.is_empty() {
                    report.findings.iter().map(format_guard_finding).for_each(print_stderr);
                    print_stderr(format_args!(
                        "{}: {}",
                        strip_control_characters(&name),
                        format_guard_summary(&report)
                    ));
                }
                exit = if report.ok { exit } else { Exit::Failed };
            }
        }
    }
    Ok(exit)
}
