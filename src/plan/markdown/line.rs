//! Classifies one line as a heading, a list item, a rule or prose.

use pulldown_cmark::{Event, Options, Parser};

#[derive(Clone, Copy, Debug)]
pub struct MarkdownLine<'a> {
    pub kind: LineKind,
    /// In columns.
    pub indent: usize,
    /// Without indentation, `#`, bullet or checkbox.
    pub text: &'a str,
    /// The byte offset in the document.
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Blank,
    /// Front matter, fenced code or a comment.
    Hidden,
    Rule,
    Heading(usize),
    Item(Option<CheckboxState>),
    Prose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckboxState {
    Unchecked,
    /// Unchecked, and written `[ ]*`.
    Optional,
    Checked,
}

impl<'a> MarkdownLine<'a> {
    pub fn heading_level(&self) -> Option<usize> {
        if let LineKind::Heading(level) = self.kind { Some(level) } else { None }
    }

    pub fn checkbox(&self) -> Option<CheckboxState> {
        if let LineKind::Item(checkbox) = self.kind { checkbox } else { None }
    }

    /// Whether it is a heading, a list item or prose.
    pub fn is_visible_text(&self) -> bool {
        matches!(self.kind, LineKind::Heading(_) | LineKind::Item(_) | LineKind::Prose)
    }

    /// Classifies `raw`, which starts at byte `start`, without regard to the lines around it.
    pub fn new(raw: &'a str, start: usize) -> Self {
        let text = raw.trim_start_matches(['\u{feff}', '\u{200b}']).trim();
        let indent = (raw.chars().take_while(|character| character.is_whitespace())).fold(
            0,
            |column, character| if character == '\t' { column / 4 * 4 + 4 } else { column + 1 },
        );
        let (kind, text) = if text.is_empty() {
            (LineKind::Blank, text)
        } else if text.len() >= 3
            && ['-', '*', '_', '='].iter().any(|&character| consists_of(text, character))
        {
            (LineKind::Rule, text)
        } else if let Some((level, title)) = parse_heading(text) {
            // `### - [ ] T001` is a checkbox, not a heading.
            match parse_list_item(title).filter(|_| title.starts_with('-')).map(split_checkbox) {
                Some((Some(checkbox), rest)) => (LineKind::Item(Some(checkbox)), rest),
                _ => (LineKind::Heading(level), title),
            }
        } else if let Some(item) = parse_list_item(text) {
            let (checkbox, rest) = split_checkbox(item);
            (LineKind::Item(checkbox), rest)
        } else {
            (LineKind::Prose, text)
        };
        Self { kind, indent, text, start }
    }
}

/// Splits a leading checkbox from `text`.
pub(crate) fn split_checkbox(text: &str) -> (Option<CheckboxState>, &str) {
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let Some((marker, rest)) = bracketed.filter(|(_, rest)| !rest.starts_with(['(', '['])) else {
        return (None, text);
    };
    let optional = ["* ", "\\* "].iter().find_map(|star| rest.strip_prefix(star));
    let checkbox = match marker.trim() {
        "x" | "X" | "✓" | "✔" | "✅" => CheckboxState::Checked,
        "" if optional.is_some() => CheckboxState::Optional,
        "" | "-" | "~" | "/" | ">" | "!" | "?" => CheckboxState::Unchecked,
        _ => return (None, text),
    };
    (Some(checkbox), optional.unwrap_or(rest).trim_start())
}

/// Renders one line of `markdown` as plain text.
pub(crate) fn to_plain_text(markdown: &str) -> String {
    if !markdown.contains(['*', '_', '`', '[', '<', '\\', '&', '~']) {
        return markdown.trim().to_owned();
    }
    // The heading prefix prevents the line from being parsed as a list or a block quote.
    let heading = format!("# {markdown}");
    let mut text = String::new();
    for event in Parser::new_ext(&heading, Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::InlineHtml(part) if !part.starts_with("<!--") => text.push_str(&part),
            _ => {}
        }
    }
    text.trim().to_owned()
}

fn consists_of(text: &str, marker: char) -> bool {
    text.chars().all(|character| character == marker || character == ' ')
}

fn parse_heading(text: &str) -> Option<(usize, &str)> {
    let title = text.trim_start_matches('#');
    let level = text.len() - title.len();
    let has_separator = title.starts_with(char::is_whitespace) || (level > 1 && !title.is_empty());
    let unclosed = title.trim_end_matches('#');
    let title = if unclosed.ends_with(' ') { unclosed } else { title };
    ((1..=6).contains(&level) && has_separator).then(|| (level, title.trim()))
}

/// Returns the text of a list item. A list number is kept, unless a checkbox follows it.
fn parse_list_item(text: &str) -> Option<&str> {
    if let Some(rest) = text.strip_prefix(['-', '*', '+']) {
        let has_checkbox = split_checkbox(rest).0.is_some();
        return (has_checkbox || rest.starts_with(char::is_whitespace)).then(|| rest.trim_start());
    }
    let unnumbered = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let rest = unnumbered.strip_prefix(['.', ')']).filter(|_| unnumbered.len() < text.len())?;
    let rest = rest.strip_prefix(char::is_whitespace)?.trim_start();
    Some(if split_checkbox(rest).0.is_some() { rest } else { text })
}
