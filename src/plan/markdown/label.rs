//! The label at the start of a line that may start a unit: `U3.`, `**Task 2: Title**`, `Phase 3.1`,
//! `4.`.

use super::line::{CheckboxState, split_checkbox, to_plain_text};
use crate::ids::UnitId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LabelKind {
    Unit,
    Task,
    Phase,
    Step,
    /// A number without a keyword.
    Bare,
    /// A capital letter without a keyword, as in `B.` or `M2 —`.
    Letter,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct UnitLabel<'a> {
    pub kind: LabelKind,
    pub number: &'a str,
    pub checkbox: Option<CheckboxState>,
    /// Whether punctuation or bold type separates it from the following text, unlike an id in a
    /// sentence.
    pub is_delimited: bool,
    pub is_bold: bool,
    /// The text before the keyword, such as `**` or a check mark.
    pub prefix: &'a str,
    pub rest: &'a str,
}

/// A keyword must precede any other keyword that is a prefix of it.
#[rustfmt::skip]
const LABEL_KEYWORDS: &[(LabelKind, &[&str])] = &[
    (LabelKind::Unit, &["implementation unit", "work unit", "unit", "iu", "u", "单元", "ユニット"]),
    (LabelKind::Task, &["task group", "task", "tarea", "tarefa", "tâche", "aufgabe", "задача"]),
    (LabelKind::Task, &["任务", "任務", "タスク", "태스크", "작업", "iteration"]),
    (LabelKind::Phase, &["phase", "sub-phase", "subphase", "fase", "stage", "milestone", "фаза", "этап", "etapa", "étape"]),
    (LabelKind::Phase, &["implementation phase", "阶段", "階段", "フェーズ", "단계"]),
    (LabelKind::Step, &["step", "deliverable", "part", "chunk", "slice", "pr", "wave", "sprint", "шаг", "步骤", "ステップ"]),
    (LabelKind::Bare, &[""]),
];

const SEPARATORS: &[char] = &['.', ':', '：', '．', '、', '—', '–', '-', ')', '·', '|'];

impl<'a> UnitLabel<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (checkbox, mut text) = split_checkbox(text);
        while let Some((_, after_tag)) = text.strip_prefix('<').and_then(|tag| tag.split_once('>'))
        {
            text = after_tag;
        }
        // In `1. U4: Title`, the first number is only the list marker.
        let after_list_number = split_number(text).and_then(|(_, rest)| rest.strip_prefix(". "));
        let inner = after_list_number.and_then(|rest| Self::parse_prefix(rest, checkbox));
        inner
            .filter(|label| label.kind == LabelKind::Unit && label.is_delimited)
            .or_else(|| Self::parse_prefix(text, checkbox))
    }

    fn parse_prefix(text: &'a str, checkbox: Option<CheckboxState>) -> Option<Self> {
        let body = text.trim_start_matches(|character: char| {
            !character.is_alphanumeric() && !"(\"`#$".contains(character)
        });
        let prefix = &text[..text.len() - body.len()];
        let (kind, number, rest) = split_label(body)?;
        let next = rest.trim_start_matches(['*', '_', '~', ']']);
        // `U1-U3` is a range and `U1's` is a sentence.
        let after_dash = next.strip_prefix(['-', '–']).unwrap_or(next);
        if after_dash.starts_with(|character: char| {
            character.is_ascii_alphanumeric() || "'’,/+%".contains(character)
        }) {
            return None;
        }
        let is_bold = prefix.contains("**")
            || rest.contains("</summary>")
            || next.trim_start_matches(is_separator).starts_with("**");
        let is_delimited = is_bold || next.trim_start().starts_with(SEPARATORS) || next.is_empty();
        Some(Self { kind, number, checkbox, is_delimited, is_bold, prefix, rest })
    }

    pub(crate) fn to_unit_id(self) -> UnitId {
        UnitId::new(format!("U{}", self.number))
    }

    /// Returns the title. In a list item, it ends where the bold type ends.
    pub(crate) fn extract_title(&self, is_heading: bool) -> String {
        let mut rest =
            self.rest.trim_start_matches(|character| is_separator(character) || character == ']');
        let mut in_bold = self.prefix.contains("**");
        if let Some(after) = rest.strip_prefix("**") {
            rest = after.trim_start_matches(is_separator);
            in_bold = !in_bold;
        }
        let rest = rest.split("</summary>").next().unwrap_or(rest);
        let title = match rest.split_once("**") {
            Some((bold_text, _)) if in_bold && !is_heading => to_plain_text(bold_text),
            Some((bold_text, after)) if in_bold => to_plain_text(&format!("{bold_text}{after}")),
            _ => to_plain_text(rest),
        };
        crate::text::truncate_to_line(title.replace("~~", "").trim_end_matches([':', '.']), 200)
    }
}

/// Splits `text` into its leading label kind, the number and the remainder.
fn split_label(text: &str) -> Option<(LabelKind, &str, &str)> {
    if let Some(rest) = strip_word(text, "final phase") {
        return Some((LabelKind::Phase, &text[.."final".len()], rest));
    }
    let mut keywords = LABEL_KEYWORDS
        .iter()
        .flat_map(|&(kind, keywords)| keywords.iter().map(move |keyword| (kind, keyword)));
    let keyword_label = keywords.find_map(|(kind, keyword)| {
        let after = strip_word(text, keyword)?;
        let after = if keyword.len() == 1 { strip_series(after) } else { after };
        let after = after.trim_start_matches([' ', '-', '#', '\u{a0}']);
        let (number, rest) =
            split_number(after).or_else(|| split_letter(after).filter(|_| keyword.len() > 2))?;
        // `Task 2-1:` and `Phase 2-A:` are each one id.
        let part = rest
            .strip_prefix('-')
            .and_then(|part| split_number(part).or_else(|| split_letter(part)))
            .filter(|(_, rest)| rest.starts_with([':', '：', '.']));
        let length = part
            .filter(|_| !matches!(kind, LabelKind::Unit | LabelKind::Bare))
            .map_or(0, |(part, _)| part.len() + 1);
        let (number, rest) = after.split_at(number.len() + length);
        Some((kind, number, rest))
    });
    let letter_label = || {
        split_letter(text)
            .filter(|(_, rest)| rest.trim_start().starts_with(['.', ':', '—', '–', ')']))
    };
    keyword_label.or_else(|| letter_label().map(|(letter, rest)| (LabelKind::Letter, letter, rest)))
}

/// Strips the `-API` in `U-API-2`.
fn strip_series(text: &str) -> &str {
    let rest = text
        .strip_prefix('-')
        .map(|rest| rest.trim_start_matches(|character: char| character.is_ascii_uppercase()));
    rest.filter(|rest| rest.starts_with('-')).unwrap_or(text)
}

/// Returns the label kind of a lower-case `word`.
pub(crate) fn find_label_kind(word: &str) -> Option<LabelKind> {
    LABEL_KEYWORDS
        .iter()
        .find(|(_, keywords)| !word.is_empty() && keywords.contains(&word))
        .map(|&(kind, _)| kind)
}

/// Returns 4 for `4a` or `4.2`.
pub(crate) fn parse_integer_part(number: &str) -> Option<u32> {
    number.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// Splits a leading `3`, `4a`, `12.5` or `2b.1` from `text`.
pub(crate) fn split_number(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let byte_matches =
        |index: usize, predicate: fn(&u8) -> bool| bytes.get(index).is_some_and(predicate);
    let mut end = 0;
    while byte_matches(end, u8::is_ascii_digit) {
        end += bytes[end..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if byte_matches(end, u8::is_ascii_alphabetic)
            && !byte_matches(end + 1, u8::is_ascii_alphabetic)
        {
            end += 1;
        }
        if byte_matches(end, |&byte| byte == b'.') && byte_matches(end + 1, u8::is_ascii_digit) {
            end += 1;
        }
    }
    (1..=16).contains(&end).then(|| text.split_at(end))
}

/// Splits a leading `A` or `B2`, as in `Task B2`, from `text`.
pub(crate) fn split_letter(text: &str) -> Option<(&str, &str)> {
    let after = text.strip_prefix(|character: char| character.is_ascii_uppercase())?;
    let rest = split_number(after).map_or(after, |(_, rest)| rest);
    (!rest.starts_with(char::is_alphanumeric)).then(|| text.split_at(text.len() - rest.len()))
}

/// Strips the lower-case `word` from the start of `text`, ignoring case.
pub(crate) fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(word.len())?;
    let is_match = head.eq_ignore_ascii_case(word)
        || (!word.is_ascii() && !head.is_ascii() && head.to_lowercase() == word);
    is_match.then_some(rest)
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || SEPARATORS.contains(&character)
}
