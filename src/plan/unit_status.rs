//! Determines a unit's status from its checkboxes, its Status field and the markers in its title.

use super::dialect::span::UnitSpan;
use super::markdown::document::MarkdownDocument;
use super::markdown::field::{Field, FieldName};
use super::markdown::label::{LabelKind, strip_word};
use super::markdown::line::{CheckboxState, LineKind, MarkdownLine};
use super::markdown::token::tokenize;
use super::model::{Plan, PlanUnitStatus};

#[rustfmt::skip]
const DONE_KEYWORDS: &[&str] = &[
    "done", "completed", "complete", "shipped", "merged", "landed", "implemented", "finished",
    "delivered", "released", "已完成", "完成", "完了", "완료",
];
#[rustfmt::skip]
const DEFERRED_KEYWORDS: &[&str] = &[
    "superseded", "abandoned", "deferred", "cancelled", "canceled", "dropped", "withdrawn",
    "postponed", "obsolete", "rejected", "skipped", "removed", "descoped", "won't do", "wontfix",
];

impl Plan {
    /// Returns the plan's status if it means that nothing is left to run.
    pub fn closed_status(&self) -> Option<&str> {
        match &self.status {
            Some(status) => (parse_status(status) != PlanUnitStatus::Open).then_some(status),
            None => self.superseded_by.as_ref().map(|_| "superseded"),
        }
    }
}

/// `uses_checkboxes` is whether the plan lists its work as checkboxes.
pub(crate) fn determine_unit_status(
    document: &MarkdownDocument,
    span: &UnitSpan,
    uses_checkboxes: bool,
) -> PlanUnitStatus {
    let lines = &document.lines[span.lines.clone()];
    let body = &lines[1..];
    let list_checkboxes = || body.iter().filter_map(MarkdownLine::checkbox);
    let label_kind = span.label.map(|label| label.kind);
    // If a native unit has its own checkbox, its nested checkboxes are criteria. Those of a
    // numbered task are subtasks.
    let is_done_by_subtasks = span.checkbox.is_none() || label_kind == Some(LabelKind::Bare);
    if span.checkbox == Some(CheckboxState::Checked) {
        return PlanUnitStatus::Done;
    }
    let group =
        span.group_line.filter(|_| span.label.is_none()).map(|index| document.lines[index].text);
    if let Some(word) = group.and_then(find_deferral_keyword) {
        return PlanUnitStatus::Deferred(word.to_owned());
    }
    let field_status = find_status_field(lines)
        .map(parse_status)
        .filter(|field_status| *field_status != PlanUnitStatus::Open);
    let title_status = || {
        let has_unchecked_item = list_checkboxes()
            .chain(span.checkbox)
            .any(|checkbox| checkbox != CheckboxState::Checked);
        parse_title_status(span)
            .filter(|status| *status != PlanUnitStatus::Done || !has_unchecked_item)
    };
    field_status.or_else(title_status).unwrap_or_else(|| match list_checkboxes().next() {
        Some(_)
            if is_done_by_subtasks
                && list_checkboxes().all(|checkbox| checkbox == CheckboxState::Checked) =>
        {
            PlanUnitStatus::Done
        }
        None if uses_checkboxes
            && span.checkbox.is_none()
            && matches!(label_kind, Some(LabelKind::Phase | LabelKind::Bare))
            && is_empty_phase(&span.title, body) =>
        {
            PlanUnitStatus::Empty
        }
        _ => PlanUnitStatus::Open,
    })
}

/// Parses a `status` such as `Shipped in #12` or `✅ done`.
pub(crate) fn parse_status(status: &str) -> PlanUnitStatus {
    let text = status.trim_start_matches(|character: char| !character.is_alphanumeric());
    let starts_with_keyword = |word: &&str| {
        strip_word(text, word).is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
    };
    let is_partial = || {
        tokenize(text).iter().take(4).any(|word| {
            word.is_any_of(&[
                "partially",
                "partly",
                "except",
                "when",
                "once",
                "if",
                "%",
                "phase",
                "through",
            ])
        })
    };
    if let Some(word) = DEFERRED_KEYWORDS.iter().copied().find(starts_with_keyword) {
        PlanUnitStatus::Deferred(word.to_owned())
    } else if (DONE_KEYWORDS.iter().any(starts_with_keyword) && !is_partial())
        || status.trim() == "✅"
    {
        PlanUnitStatus::Done
    } else {
        PlanUnitStatus::Open
    }
}

/// Returns the Status field of `lines`. One that follows a checkbox or a subheading applies only to
/// that part.
pub(crate) fn find_status_field<'a>(lines: &[MarkdownLine<'a>]) -> Option<&'a str> {
    let precedes_subsections = |&(index, line): &(usize, &MarkdownLine)| {
        index == 0 || (line.checkbox().is_none() && line.heading_level().is_none())
    };
    let leading_lines = lines.iter().enumerate().take_while(precedes_subsections);
    leading_lines
        .flat_map(|(_, line)| Field::parse_all(line))
        .find(|field| field.name == FieldName::Status)
        .map(|field| field.rest)
}

/// Returns the keyword in a checklist's `heading` that defers its items.
fn find_deferral_keyword(heading: &str) -> Option<&'static str> {
    let heading = heading.trim_start_matches(|character: char| !character.is_alphanumeric());
    ["deferred", "out of scope", "future work", "someday", "won't do"]
        .into_iter()
        .find(|word| strip_word(heading, word).is_some())
}

/// Recognizes a title that is struck through, or has a marker such as `(deferred)`, `— DONE` or
/// `✅`.
fn parse_title_status(span: &UnitSpan) -> Option<PlanUnitStatus> {
    let label = span.label?;
    let is_status_marker = |part: &str| {
        let words = tokenize(part);
        let mut rest = words.iter().filter(|word| word.is_word()).skip(1);
        rest.next().is_none_or(|next| {
            next.is_any_of(&["in", "to", "by", "on", "pr", "see"]) || next.as_number().is_some()
        })
    };
    let parts =
        span.title.split(['(', ')', '[', ']', '—', '–', '✅']).flat_map(|part| part.split(" - "));
    let is_whole_title = |part: &&str| part.len() == span.title.len();
    let keyword_status = parts
        .filter(|part| !is_whole_title(part) && is_status_marker(part))
        .map(parse_status)
        .find(|status| *status != PlanUnitStatus::Open);
    let has_check_mark =
        label.prefix.contains('✅') || span.title.ends_with('✅') || span.title.starts_with('✅');
    let is_struck_through = label.prefix.contains("~~")
        || label.rest.trim_start_matches(['.', ':', ' ', '*']).starts_with("~~");
    keyword_status
        .or(has_check_mark.then_some(PlanUnitStatus::Done))
        .or(is_struck_through.then(|| PlanUnitStatus::Deferred("struck out".into())))
}

/// Whether a phase without checkboxes is blank, or states that there is no work.
fn is_empty_phase(title: &str, body: &[MarkdownLine]) -> bool {
    let states_no_work = |text: &str| {
        let words = tokenize(text);
        let words: Vec<_> = words.iter().filter(|word| word.is_word()).collect();
        words.iter().take(3).enumerate().any(|(index, word)| {
            let is_followed_by =
                |keywords| words[index + 1..].iter().take(5).any(|next| next.is_any_of(keywords));
            word.is_any_of(&["none", "nothing", "skip", "skipped"])
                || (word.is_any_of(&["n"]) && is_followed_by(&["a"]))
                || (word.is_any_of(&["no", "not"])
                    && is_followed_by(&["tasks", "needed", "required", "necessary", "applicable"]))
        })
    };
    let content_lines: Vec<_> =
        body.iter().filter(|line| !matches!(line.kind, LineKind::Blank | LineKind::Rule)).collect();
    let is_prose = |line: &&MarkdownLine| {
        line.kind == LineKind::Prose
            && Field::parse(line).is_none_or(|field| field.name != FieldName::Files)
    };
    let parenthetical = title.rsplit_once('(').map_or("", |(_, parenthetical)| parenthetical);
    content_lines.is_empty()
        || (content_lines.len() <= 6
            && content_lines.iter().all(is_prose)
            && (states_no_work(parenthetical)
                || content_lines.iter().any(|line| states_no_work(line.text))))
}
