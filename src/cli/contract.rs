//! `shipctl contract`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::exit_code::Exit;
use super::output::{print_stderr, print_stdout};
use crate::app::repository::discover_repository;
use crate::plan::{Plan, PlanUnitStatus};
use crate::runner;
use crate::text::strip_control_characters;

#[derive(Args)]
#[command(after_help = "Example:\n  shipctl contract plan.md U3")]
pub(crate) struct ContractArgs {
    /// The plan's markdown file
    plan: PathBuf,
    /// The unit, such as U3
    unit: String,
    /// Print JSON, as a `command` agent receives it
    #[arg(long)]
    json: bool,
}

pub(crate) fn run_contract_command(args: ContractArgs) -> Result<Exit> {
    let git = discover_repository()?;
    let plan = Plan::load(&args.plan)?;
    let mut unit = plan.find_unit(&args.unit)?;
    if let PlanUnitStatus::LandsWith(group_leader) = &unit.status {
        print_stderr(format_args!(
            "{} lands with {group_leader}, so this is the contract of both.",
            unit.id
        ));
        unit = plan.find_unit(group_leader.as_str())?;
    }
    let contract = runner::preview_contract(&git, &plan, unit)?;
    print_stdout(match args.json {
        true => serde_json::to_string_pretty(&contract)?,
        false => strip_control_characters(contract.render().trim_end()),
    });
    Ok(Exit::Success)
}
