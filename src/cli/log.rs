//! `shipctl log`

use std::io::{self, BufWriter, ErrorKind};

use anyhow::Result;

use super::exit_code::Exit;
use super::output::print_stderr;
use crate::app::log_reader::LogReader;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::ids::UnitId;
use crate::ui::{LogFormat, TextLayout, Transcript};

/// Show a unit's history: its children's activity, findings, replies and decisions
///
/// Without a unit, it shows the events of the latest plan, but not the children's activity.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shipctl log U3\n  shipctl log U3 --follow\n  shipctl log orchestrator"
)]
pub(crate) struct LogArgs {
    /// The unit, such as U3 or <plan-id>/U3, or `orchestrator`
    unit: Option<String>,
    /// Keep printing until the unit or the run ends
    #[arg(short, long)]
    follow: bool,
    /// Also show shipctl's own steps, and do not truncate program output
    #[arg(long)]
    full: bool,
    /// Print JSON, one event per line
    #[arg(long, conflicts_with = "full")]
    json: bool,
}

pub(crate) fn run_log_command(args: &LogArgs) -> Result<Exit> {
    let index = RunIndex::open(discover_repository()?)?;
    let target = args.unit.as_ref().map(|name| index.find_target(name)).transpose()?;
    let plan = &target.as_ref().map_or(index.get_latest_run(), |target| target.run).id;
    let unit = target.as_ref().map(|target| &target.unit);
    let format = match args {
        LogArgs { json: true, .. } => LogFormat::Json,
        LogArgs { full: true, .. } => LogFormat::Full,
        _ => LogFormat::Brief,
    };
    let writer = BufWriter::new(io::stdout().lock());
    let transcript = Transcript::new(writer, TextLayout::for_stdout(), format, unit.is_none());
    match LogReader::new(&index, plan, unit, transcript)?.copy_entries(args.follow) {
        Ok(true) => {}
        Ok(false) => print_stderr(format_args!(
            "{} has not started.",
            unit.map_or(plan.as_str(), UnitId::as_str)
        )),
        // The reader, such as `head`, has closed the pipe.
        Err(error) if is_broken_pipe(&error) => tracing::debug!("stdout was closed"),
        Err(error) => return Err(error),
    }
    Ok(Exit::Success)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
