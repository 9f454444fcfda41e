//! Displays an input request, and converts the user's answer to a command.

use console::{Style, Term};
use dialoguer::{Confirm, Input, Select};

use crate::app::input_request::{InputContext, InputRequest};
use crate::ledger::RunRecord;
use crate::scheduler::RunCommand;
use crate::text::truncate_to_line;
use crate::ui::next_actions::list_next_actions;
use crate::ui::prompt;
use crate::ui::text_layout::TextLayout;
use crate::unit::{Author, UnitRequest, WaitReason};

/// Formats the request as one line for the live view.
pub(crate) fn format_request_headline(request: &InputRequest) -> String {
    let (unit, cause) = (&request.unit, truncate_to_line(&request.waiting.cause, 300));
    match request.waiting.reason {
        WaitReason::UserMerge => format!("{unit} passed review and waits for your merge"),
        WaitReason::Blocked => format!("{unit} is blocked: {cause}"),
        _ => format!("{unit} asks: {cause}"),
    }
}

/// Formats the text that is printed above the dialog of `request`.
pub(crate) fn format_request_details(
    layout: TextLayout,
    request: &InputRequest,
    context: &InputContext,
) -> String {
    let mut actions = list_next_actions(&context.overview).into_iter();
    let Some(mut action) = actions.find(|action| action.unit.as_ref() == Some(&request.unit))
    else {
        return layout.format_hanging("  ", &Style::new(), &format_request_headline(request));
    };
    // The dialog replaces the suggested shipctl commands.
    action.commands.retain(|command| !command.starts_with("shipctl"));
    action.detail.extend(context.diff_stat.iter().map(|diff_stat| format!("\n{diff_stat}")));
    action.render(layout)
}

/// Returns `None` if the user defers the answer. `initial_text` is what the user has already
/// typed.
pub(crate) fn run_dialog(
    request: &InputRequest,
    term: &Term,
    run: &RunRecord,
    initial_text: &str,
) -> dialoguer::Result<Option<RunCommand>> {
    let theme = prompt::build_theme();
    let to_command = |answer| Some(RunCommand::Unit(request.unit.clone(), answer));
    let prompt_reply = || {
        let input = Input::with_theme(&theme).with_prompt("Reply (empty for later)");
        let input = input.allow_empty(true).with_initial_text(initial_text).report(false);
        let text: String = input.interact_text_on(term)?;
        Ok(match text.trim().to_owned() {
            text if text.is_empty() => None,
            text if request.is_from_orchestrator() => Some(RunCommand::Message(text)),
            text => to_command(UnitRequest::Reply { author: Author::User, text }),
        })
    };
    match request.waiting.reason {
        WaitReason::UserMerge => {
            let question = truncate_to_line(
                &format!("Merge {} into {}?", request.unit, run.get_target_branch()),
                70,
            );
            let confirm = Confirm::with_theme(&theme).with_prompt(question).default(false);
            Ok(if confirm.interact_on(term)? { to_command(UnitRequest::Merge) } else { None })
        }
        WaitReason::Blocked if !request.is_from_orchestrator() => {
            let select = Select::with_theme(&theme).items(["Try again", "Reply", "Later"]);
            match select.default(0).interact_on_opt(term)? {
                Some(0) => Ok(to_command(request.retry_request.clone())),
                Some(1) => prompt_reply(),
                _ => Ok(None),
            }
        }
        _ => prompt_reply(),
    }
}
