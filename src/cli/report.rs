//! `shipctl report`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::history::PlanHistory;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::error::HintExt;
use crate::ui::report::render_report;

/// Write an HTML report of the latest plan's run, and print its path
///
/// The report has the dependency graph, a timeline, each unit's findings, handoff and cost, and the specs
/// that each change touched. It is a single file that loads no other resources.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shipctl report\n  shipctl report rate-limiting --output run.html"
)]
pub(crate) struct ReportArgs {
    /// Another plan's id, as `shipctl status --all` shows it
    plan_id: Option<String>,
    /// The output file, or - for stdout [default: .git/shipctl/<plan-id>.report.html]
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    output: Option<PathBuf>,
}

pub(crate) fn run_report_command(args: &ReportArgs) -> Result<Exit> {
    let index = RunIndex::open(discover_repository()?)?;
    let run = match &args.plan_id {
        Some(plan_id) => index.find_run(plan_id)?,
        None => index.get_latest_run(),
    };
    let (overview, history) =
        (index.load_overview(run)?, PlanHistory::load(&index.ledger, &run.id)?);
    let html = render_report(&overview, &history, Timestamp::now());
    let default_path = index.git.state_dir().join(format!("{}.report.html", run.id));
    let path = args.output.as_ref().unwrap_or(&default_path);
    if path == Path::new("-") {
        print_stdout(html);
    } else {
        std::fs::write(path, html)
            .with_context(|| format!("cannot write {}", path.display()))
            .with_hint("pass `--output` a path in a writable directory")?;
        print_stdout(path.display());
    }
    Ok(Exit::Success)
}
