//! `shipctl doctor`

use anyhow::Result;
use serde_json::json;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::doctor::{DoctorOptions, run_doctor_checks};
use crate::ui::doctor::format_doctor_check;

/// Check git, agents, logins, the sandbox, gates and the forge
///
/// It runs set-up and the gates on the base, in the sandbox, and a run reuses a pass. It calls no
/// model, so it detects a login but not whether the provider still accepts it. It exits 1 if a
/// check fails.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shipctl doctor\n  shipctl doctor --quick\n  shipctl doctor --agent codex"
)]
pub(crate) struct DoctorArgs {
    /// Check this agent instead of the configured one
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Do not run set-up and the gates
    #[arg(long)]
    quick: bool,
    /// Print the checks as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(crate) fn run_doctor_command(args: &DoctorArgs) -> Result<Exit> {
    let options = DoctorOptions { agent: args.agent.as_deref(), is_quick: args.quick };
    let report = run_doctor_checks(options, &mut |check| {
        if !args.json {
            print_stdout(format_doctor_check(check));
        }
    })?;
    if args.json {
        print_stdout(json!({"ok": report.is_ok(), "checks": report.checks}));
    }
    Ok(Exit::from_passed(report.is_ok()))
}
