//! `shipctl specs`

use anyhow::Result;
use serde_json::json;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::repository::discover_repository;
use crate::guard::{self, RevisionRange};
use crate::ui::specs::{format_spec_coverage, format_spec_problems};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  shipctl specs check\n  shipctl specs coverage main..HEAD")]
pub(crate) enum SpecsCommand {
    /// Fail if a spec names a path or a proof that does not exist
    #[command(after_help = "Example:\n  shipctl specs check")]
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the specs that a change touches, and the source files that none covers
    #[command(after_help = "Example:\n  shipctl specs coverage main..HEAD")]
    Coverage {
        /// The revision range, as for `shipctl guard`
        range: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run_specs_command(command: SpecsCommand) -> Result<Exit> {
    let git = discover_repository()?;
    match command {
        SpecsCommand::Check { json } => {
            let (spec_count, problems) = guard::check_specs(&git)?;
            if json {
                print_stdout(format_args!(
                    "{:#}",
                    json!({"ok": problems.is_empty(), "specs": spec_count, "problems": problems})
                ));
            } else {
                print_stdout(format_spec_problems(spec_count, &problems));
            }
            Ok(Exit::from_passed(problems.is_empty()))
        }
        SpecsCommand::Coverage { range, json } => {
            let coverage =
                guard::compute_coverage(&git, &RevisionRange::parse(&git, range.as_deref())?)?;
            if json {
                print_stdout(serde_json::to_string_pretty(&coverage)?);
            } else {
                print_stdout(format_spec_coverage(&coverage));
            }
            Ok(Exit::Success)
        }
    }
}
