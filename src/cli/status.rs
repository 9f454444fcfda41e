//! `shipctl status`

use anyhow::Result;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::ui::TextLayout;
use crate::ui::json::build_status_listing;
use crate::ui::status::{format_plan_status, format_unit_status};

/// Show the actions that need you, and the state of the latest plan's units
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shipctl status\n  shipctl status U3\n  shipctl status --all --json"
)]
pub(crate) struct StatusArgs {
    /// Show the details of this unit, such as U3 or <plan-id>/U3
    unit: Option<String>,
    /// Show every unit of every plan in the ledger
    #[arg(long, conflicts_with = "unit")]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run_status_command(args: &StatusArgs) -> Result<Exit> {
    let git = discover_repository()?;
    let (mut overviews, mut unit) = (Vec::new(), None);
    if let Some(unit_name) = &args.unit {
        let index = RunIndex::open(git)?;
        let target = index.find_target(unit_name)?;
        overviews.push(index.load_overview(target.run)?);
        unit = target.is_unit().then_some(target.unit);
    } else if let Some(index) = RunIndex::try_open(git)? {
        for run in index.runs().iter().take(if args.all { usize::MAX } else { 1 }) {
            overviews.push(index.load_overview(run)?);
        }
    }
    let layout = TextLayout::for_stdout();
    print_stdout(match (&overviews[..], &unit) {
        _ if args.json => serde_json::to_string(&build_status_listing(&overviews, unit.as_ref()))?,
        ([], _) => "No plan has been run here. Start one with `shipctl run plan.md`.".into(),
        ([overview], Some(unit)) => format_unit_status(layout, overview, unit),
        _ => {
            let plans =
                overviews.iter().map(|overview| format_plan_status(layout, overview, !args.all));
            plans.collect::<Vec<_>>().join("\n\n\n")
        }
    });
    Ok(Exit::Success)
}
