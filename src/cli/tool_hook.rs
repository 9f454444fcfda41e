//! `shipctl tool-hook`, which an agent runs before each tool call.

use super::exit_code::Exit;
use super::output::print_stderr;
use crate::agent;

#[derive(clap::Args)]
pub(crate) struct ToolHookArgs {
    port: u16,
    token: String,
}

/// On exit code 2 the agent blocks the tool call and passes stderr to its model.
pub(crate) fn run_tool_hook_command(args: &ToolHookArgs) -> Exit {
    match agent::check_tool_call(args.port, &args.token, std::io::stdin().lock()) {
        Ok(()) => Exit::Success,
        Err(reason) => {
            print_stderr(reason);
            Exit::Error
        }
    }
}
