//! `shipctl demo`

use std::time::Duration;

use anyhow::Result;

use super::exit_code::Exit;
use super::output::{print_stderr, print_stdout};
use crate::app::demo::{self, DemoAction, DemoOutcome, DemoRepository};
use crate::error::error_with_hint;
use crate::ui::demo::{
    format_demo_action, format_demo_checks, format_introduction, format_suggestions,
};
use crate::ui::prompt;

/// Time for the user to read the `kill` command before the run resumes.
const RESUME_DELAY: Duration = Duration::from_millis(1500);

/// Run a sample plan, with no API key or network
///
/// It creates a temporary repository and runs four units through the real runner, with a shell script
/// instead of a model. The script makes two mistakes, and the runner is killed once. The repository is
/// kept, so that you can inspect it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl demo")]
pub(crate) struct DemoArgs {}

pub(crate) fn run_demo_command(_: &DemoArgs, log_filter: Option<String>) -> Result<Exit> {
    let is_terminal = prompt::is_terminal();
    let repository = DemoRepository::create(if is_terminal { "0.6" } else { "0" }, log_filter)?;
    let root = repository.git.root();
    print_stdout(format_introduction());
    let outcome = demo::run_demo(&repository, |action| {
        match action {
            // The killed runner has left the cursor on the last line of its table.
            DemoAction::Kill { .. } if is_terminal => print_stderr(""),
            DemoAction::Resume if is_terminal => std::thread::sleep(RESUME_DELAY),
            _ => {}
        }
        print_stdout(format_demo_action(&action));
    })?;
    match outcome {
        DemoOutcome::Finished(checks) => {
            print_stdout(format_demo_checks(&checks));
            print_stdout(format_suggestions(root, demo::find_missing_path_entry()?.as_deref()));
            Ok(Exit::from_passed(checks.iter().all(|check| check.evidence.is_some())))
        }
        DemoOutcome::RunnerExited(status) if status.code() == Some(Exit::Interrupted as i32) => {
            print_stdout(format_args!("\nThe demo's repository is {}", root.display()));
            Ok(Exit::Interrupted)
        }
        DemoOutcome::RunnerExited(status) => Err(error_with_hint(
            format!("the demo's runner exited before the plan was done ({status})"),
            format!("run `shipctl status` in {}", root.display()),
        )),
    }
}
