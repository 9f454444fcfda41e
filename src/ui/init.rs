//! The output and the prompt of `init`.

use std::path::Path;

use console::Style;
use dialoguer::Select;

use super::format::format_shell_path;
use super::prompt::{self, PromptError, PromptThread};
use super::text_layout::TextLayout;
use crate::app::init::DetectedSettings;
use crate::config::detection::OmittedStep;
use crate::config::{BuiltinAgent, MergeActor};
use crate::error::format_with_hint;

pub(crate) fn format_detected_settings(layout: TextLayout, detected: &DetectedSettings) -> String {
    let package = BuiltinAgent::Claude.npm_package();
    let agent = detected.agent.map_or_else(
        || format!("none is on PATH; install one, for example with `npm install -g {package}`"),
        |agent| agent.as_str().into(),
    );
    let gates: Vec<_> = detected.gates.iter().map(|gate| gate.command.as_str()).collect();
    let or_default =
        |text: String, default: &str| if text.is_empty() { default.into() } else { text };
    let forge = match &detected.forge_repository {
        Ok(Some(repository)) => {
            format!("GitHub: each unit is a pull request on {repository}")
        }
        Ok(None) => "local: nothing is pushed".into(),
        Err(error) => format_with_hint(error),
    };
    let mut fields = vec![
        ("agent", agent),
        ("setup", or_default(detected.setup.join("\n"), "none")),
        ("gates", or_default(gates.join("\n"), "no test command was found in the last commit")),
        ("forge", forge),
    ];
    if let Some(setting) = detected.format_ports_setting() {
        fields.push(("ports", format!("if tests need local services, uncomment `{setting}`")));
    }
    if !detected.omitted_steps.is_empty() {
        fields.push(("left out", format_omitted_steps(&detected.omitted_steps)));
    }
    let lines: Vec<_> =
        fields.iter().map(|(name, value)| layout.format_field(name, value)).collect();
    lines.join("\n")
}

fn format_omitted_steps(steps: &[OmittedStep]) -> String {
    let mut text = "CI also runs these; add to `gates` those that a unit must pass".to_owned();
    for file_steps in steps.chunk_by(|first, second| first.file == second.file) {
        text += &format!("\n{}:", file_steps[0].file);
        text.extend(file_steps.iter().map(|step| format!("\n  {}", step.description)));
    }
    text
}

pub(crate) fn prompt_merge_actor() -> Result<MergeActor, PromptError> {
    let dialog = |term: &console::Term| {
        let theme = prompt::build_theme();
        let select =
            Select::with_theme(&theme).with_prompt("Who merges a unit that has passed review?");
        select.items(["I do", "shipctl does"]).default(0).interact_on(term)
    };
    prompt::discard_typeahead();
    let index = PromptThread::spawn(dialog, || {}).wait_for_answer()?;
    Ok([MergeActor::User, MergeActor::Runner][index])
}

pub(crate) fn format_next_steps(layout: TextLayout, plan_path: &Path) -> String {
    let plan_path = format_shell_path(plan_path);
    let steps = [
        ("shipctl doctor".to_owned(), "check the agent, its login and the gates"),
        (format!("shipctl plan show {plan_path}"), "show the parsed units and dependencies"),
        (format!("shipctl run {plan_path}"), "run it"),
    ];
    let width = steps[1].0.len();
    let mut text = format!("\n{}", layout.format_bold("Next"));
    for (command, description) in steps {
        let command = layout.apply_style(Style::new().cyan().bold(), format!("{command:width$}"));
        text += &format!("\n  {command}  {}", layout.format_dim(format!("# {description}")));
    }
    text
}
