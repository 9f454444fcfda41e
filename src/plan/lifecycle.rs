//! Checks a plan's status: it is a known value, a successor exists, and an accepted body is
//! unchanged.

use std::path::Path;

use super::context::related_documents;
use super::diagnostic::Diagnostic;
use super::markdown::front_matter::FrontMatter;
use super::model::PlanUnitStatus;
use super::unit_status::parse_status;
use crate::text::{find_closest_match, normalize_text};

#[rustfmt::skip]
const OPEN_STATUSES: &[&str] = &[
    "draft", "proposed", "accepted", "approved", "active", "ready", "open", "planned", "planning",
    "pending", "todo", "new", "in", "wip", "review", "blocked", "paused", "implementing",
    "implementation", "executing", "locked", "final", "partial", "partially",
];

/// Validates the `status` and `superseded_by` keys of the plan at `path`.
pub(crate) fn check_status(path: &Path, text: &str) -> Vec<Diagnostic> {
    let front_matter = FrontMatter::parse(text);
    let successor = front_matter.get("superseded_by");
    let mut diagnostics = Vec::new();
    if let Some((status, line)) = front_matter.get("status") {
        let word = extract_first_word(status);
        if parse_status(status) == PlanUnitStatus::Open && !OPEN_STATUSES.contains(&word.as_str()) {
            let common_statuses =
                ["draft", "proposed", "accepted", "active", "completed", "superseded"];
            let hint = find_closest_match(&word, common_statuses).map_or_else(
                || format!("use one of {}", common_statuses.join(", ")),
                |closest| format!("did you mean `{closest}`?"),
            );
            diagnostics.push(Diagnostic::fatal(line, format!("unknown status `{status}`"), hint));
        } else if word == "superseded" && successor.is_none() {
            diagnostics.push(Diagnostic::fatal(
                line,
                "the plan is superseded, but has no `superseded_by`",
                "add `superseded_by: PATH`",
            ));
        }
    }
    if let Some((successor_path, line)) =
        successor.filter(|(successor_path, _)| !successor_path.contains("://"))
    {
        let plan_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let cause = match related_documents::resolve_document_path(&plan_path, successor_path) {
            None => format!("`superseded_by` names {successor_path}, which does not exist"),
            Some(resolved) if resolved == plan_path => {
                "`superseded_by` names this plan itself".to_owned()
            }
            Some(_) => return diagnostics,
        };
        let hint = "give the newer plan's path, relative to this directory or the repository root";
        // A plan that is still open can be run, so this is only a warning for it.
        let fatal = front_matter
            .get("status")
            .is_none_or(|(status, _)| parse_status(status) != PlanUnitStatus::Open);
        diagnostics.push(Diagnostic { is_fatal: fatal, ..Diagnostic::warning(line, cause, hint) });
    }
    diagnostics
}

/// Reports a plan that was accepted at `revision` and whose body has changed since. Checkbox states
/// are ignored.
pub(crate) fn check_frozen(
    accepted_text: &str,
    current_text: &str,
    revision: &str,
) -> Option<Diagnostic> {
    let accepted_text = normalize_text(accepted_text);
    FrontMatter::parse(&accepted_text)
        .get("status")
        .filter(|(status, _)| extract_first_word(status) == "accepted")?;
    let (accepted_lines, current_lines) =
        (extract_body_lines(&accepted_text), extract_body_lines(current_text));
    let first_difference = (0..accepted_lines.len().max(current_lines.len())).find(|&index| {
        accepted_lines.get(index).map(|(_, text)| text)
            != current_lines.get(index).map(|(_, text)| text)
    })?;
    Some(Diagnostic::fatal(
        current_lines.get(first_difference).or(current_lines.last()).map_or(1, |&(line, _)| line),
        format!("the plan was accepted at {revision}, and its body has changed since"),
        "undo the change; to revise the plan, write a new plan and set `status: superseded` and `superseded_by` on this one",
    ))
}

/// Returns the non-blank lines after the front matter, with their one-based line numbers.
fn extract_body_lines(text: &str) -> Vec<(usize, String)> {
    let front_matter_lines = text[..FrontMatter::parse(text).byte_len].lines().count();
    let lines = (1..)
        .zip(text.lines())
        .skip(front_matter_lines)
        .filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| (number, line.trim_end().replace("[x]", "[ ]").replace("[X]", "[ ]")))
        .collect()
}

fn extract_first_word(status: &str) -> String {
    status
        .split(|character: char| !character.is_alphanumeric())
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_lowercase()
}
