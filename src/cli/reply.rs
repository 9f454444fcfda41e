//! `shipctl reply`

use anyhow::Result;

use super::exit_code::Exit;
use super::flags::ReportingFlags;
use super::run_session::print_command_result;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::error::error_with_hint;

/// Answer a unit's question, send instructions to its agent, or reopen it
///
/// If no runner is live, this command then continues the run.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl reply U3 \"Keep the old flag as an alias.\"")]
pub(crate) struct ReplyArgs {
    /// The unit, such as U3 or <plan-id>/U3, or `orchestrator`
    unit: String,
    /// The text of the reply
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// The rest of a reply that was typed without quotes.
    #[arg(hide = true)]
    extra_words: Vec<String>,
    #[command(flatten)]
    pub(super) reporting: ReportingFlags,
}

pub(crate) fn run_reply_command(args: &ReplyArgs) -> Result<Exit> {
    let text = format!("{} {}", args.text, args.extra_words.join(" ")).trim().to_owned();
    if text.is_empty() {
        return Err(error_with_hint(
            "the reply is empty",
            "to retry without a reply, use `shipctl resume UNIT`",
        ));
    }
    let index = RunIndex::open(discover_repository()?)?;
    let target = index.find_unambiguous_target(&args.unit)?;
    let client = index.create_client(target.run, &args.reporting);
    let handler = client.send_and_continue(&target.build_reply(text)?)?;
    print_command_result(&index.git, target.run, &handler, args.reporting)
}
