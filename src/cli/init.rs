//! `shipctl init`

use anyhow::Result;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::init::{self, STARTER_PLAN_FILE};
use crate::app::repository::discover_repository;
use crate::config::{BuiltinAgent, CONFIG_FILE_NAME, MergeActor};
use crate::ui::TextLayout;
use crate::ui::init::{format_detected_settings, format_next_steps, prompt_merge_actor};
use crate::ui::prompt::{self, PromptError};

/// Configure a repository: write a short .shipctl.yml and a starter plan
///
/// It detects an agent, the install and test commands, and the forge. At a terminal it asks who merges.
/// It never changes an existing file.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shipctl init\n  shipctl init --agent codex --merge runner")]
pub(crate) struct InitArgs {
    /// The agent to use [default: the first one found on PATH]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    agent: Option<BuiltinAgent>,
    /// Who merges a unit that has passed review [default: person]
    #[arg(long, value_name = "WHO", ignore_case = true)]
    merge: Option<MergeActor>,
    /// Do not prompt
    #[arg(short, long)]
    yes: bool,
}

pub(crate) fn run_init_command(args: &InitArgs) -> Result<Exit> {
    let (git, layout) = (discover_repository()?, TextLayout::for_stdout());
    if init::check_existing_config(&git)? {
        print_stdout(format_args!("Kept {CONFIG_FILE_NAME}, which already exists."));
    } else {
        let mut settings = init::detect_settings(&git, args.agent)?;
        print_stdout(format_detected_settings(layout, &settings) + "\n");
        let mut merge_actor = args.merge;
        if merge_actor.is_none() && !args.yes && prompt::can_prompt() {
            match prompt_merge_actor() {
                Ok(answer) => merge_actor = Some(answer),
                Err(PromptError::Unreadable) => {}
                Err(PromptError::Interrupted) => return Ok(Exit::Interrupted),
            }
        }
        settings.runner_merges = merge_actor == Some(MergeActor::Runner);
        init::write_config(&git, &settings)?;
        print_stdout(format_args!("Wrote {CONFIG_FILE_NAME}."));
    }
    let plan_path = init::get_starter_plan_path(&git);
    if init::write_starter_plan(&plan_path)? {
        print_stdout(format_args!("Wrote {STARTER_PLAN_FILE} with two small sample units."));
    } else {
        print_stdout(format_args!("Kept {STARTER_PLAN_FILE}, which already exists."));
    }
    print_stdout(format_next_steps(layout, &plan_path));
    Ok(Exit::Success)
}
