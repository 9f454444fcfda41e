//! A unit's fields: `**Goal**: …`, `- Depends on: …`, `_Requirements: 1.2_`, `#### Files`.

use std::ops::Range;

use super::document::MarkdownDocument;
use super::line::{LineKind, MarkdownLine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldName {
    Goal,
    Requirements,
    Dependencies,
    /// May name tools and documents as well as units.
    Prerequisites,
    /// Statements about order, which add to the dependencies.
    Ordering,
    /// Names the units that depend on this one.
    Blocks,
    Status,
    Issue,
    Files,
    Approach,
    Tests,
    /// Any other label in bold type.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    pub name: FieldName,
    /// The text after the label on the same line.
    pub rest: &'a str,
    /// Whether the value may continue on the following lines.
    may_continue: bool,
}

const MAX_LABEL_BYTES: usize = 48;

impl<'a> Field<'a> {
    pub(crate) fn parse(line: &MarkdownLine<'a>) -> Option<Self> {
        if !line.is_visible_text() || line.checkbox().is_some() {
            return None;
        }
        let Some(row) = line.text.strip_prefix('|') else {
            return Self::parse_prefix(line.text, line.heading_level().is_some());
        };
        // A row of a table of fields. The label may also be the header of a table of packages, so
        // it is read as Prerequisites.
        let (label, rest) = row.split_once('|')?;
        find_field_name(label.trim_matches([' ', '*', ':']))
            .filter(|&name| name == FieldName::Dependencies)?;
        Some(Self {
            name: FieldName::Prerequisites,
            rest: rest.trim_matches(['|', ' ']),
            may_continue: false,
        })
    }

    /// Parses every field on `line`, as in `**Goal:** A store. **Dependencies:** U1`.
    pub(crate) fn parse_all(line: &MarkdownLine<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let text = if line.is_visible_text() { line.text } else { "" };
        let mut next = Self::parse(line);
        let mut rest = next.map_or(text, |field| field.rest);
        std::iter::from_fn(move || {
            loop {
                let next_inline = Self::find_inline(rest);
                let value = &rest[..next_inline.map_or(rest.len(), |(start, _)| start)];
                let current = std::mem::replace(&mut next, next_inline.map(|(_, field)| field));
                rest = next.map_or("", |field| field.rest);
                match current {
                    Some(field) => {
                        return Some(Self {
                            rest: value.trim_end_matches([' ', '|', '·', '(']),
                            may_continue: field.may_continue && next_inline.is_none(),
                            ..field
                        });
                    }
                    None => next?,
                };
            }
        })
    }

    /// Finds the first field that starts inside `text`, after a sentence end or another delimiter.
    fn find_inline(text: &'a str) -> Option<(usize, Self)> {
        text.match_indices([':', '：']).find_map(|(colon, _)| {
            let window_start = text.ceil_char_boundary(colon.saturating_sub(MAX_LABEL_BYTES));
            let label = text[window_start..colon].trim_end_matches(['*', '_']);
            let prefix = label
                .trim_end_matches(|character: char| character.is_alphabetic() || character == ' ');
            let is_delimited = prefix.ends_with(['*', '_', '.', ';', '|', '·', '(', '—', '。']);
            let start = window_start + prefix.trim_end_matches(['*', '_']).len();
            let field = Self::parse_prefix(&text[start..], false).filter(|_| is_delimited)?;
            let is_bold = prefix.ends_with(['*', '_']);
            let is_certain = is_bold || field.name == FieldName::Dependencies;
            (is_certain && field.name != FieldName::Other).then_some((start, field))
        })
    }

    /// Parses the field at the start of `text`. A heading needs no colon.
    pub(crate) fn parse_prefix(text: &'a str, is_heading: bool) -> Option<Self> {
        let body = text
            .trim_start_matches(|character: char| !character.is_alphanumeric() && character != '`');
        let is_bold = text[..text.len() - body.len()].contains(['*', '_']);
        let head = &body[..body.floor_char_boundary(MAX_LABEL_BYTES)];
        let end = head.find([':', '：', '*', '_']).or(is_heading.then_some(head.len()))?;
        let (label, rest) = body.split_at(end);
        if !is_bold && !is_heading && !rest.starts_with([':', '：']) {
            return None;
        }
        let is_bold_label =
            text.starts_with("**") && rest.trim_start_matches('*').starts_with([':', '：']);
        let name =
            find_field_name(label).or((is_bold_label || is_heading).then_some(FieldName::Other))?;
        let rest = rest.trim_start_matches(|character: char| {
            character.is_whitespace() || ":：*_".contains(character)
        });
        Some(Self { name, rest: rest.trim_end_matches('_'), may_continue: true })
    }

    /// Returns the exclusive end line of the field that starts at `line_index`, at most `limit`.
    pub(crate) fn find_end(
        &self,
        document: &MarkdownDocument,
        line_index: usize,
        limit: usize,
    ) -> usize {
        let first = document.lines[line_index];
        let is_item = matches!(first.kind, LineKind::Item(_));
        let ends_field = |&next: &usize| {
            let (line, previous) = (document.lines[next], document.lines[next - 1]);
            let after_blank_line = previous.kind == LineKind::Blank;
            let is_field =
                || Field::parse(&line).is_some_and(|field| field.name != FieldName::Other);
            match line.kind {
                LineKind::Heading(_) | LineKind::Rule => true,
                LineKind::Blank | LineKind::Hidden => false,
                _ if first.heading_level().is_some() => false,
                LineKind::Item(Some(_)) => true,
                LineKind::Item(None) if line.indent > first.indent => {
                    is_field() && !self.rest.is_empty()
                }
                LineKind::Item(None) => {
                    is_item || is_field() || (after_blank_line && !self.rest.is_empty())
                }
                LineKind::Prose if Field::parse(&line).is_some() => true,
                LineKind::Prose => {
                    after_blank_line && !(self.rest.is_empty() && next == line_index + 2)
                }
            }
        };
        if self.may_continue {
            (line_index + 1..limit).find(ends_field).unwrap_or(limit)
        } else {
            line_index + 1
        }
    }

    /// Returns the field's value, with one line per list item.
    pub(crate) fn read_value(
        &self,
        document: &MarkdownDocument,
        line_index: usize,
        limit: usize,
    ) -> String {
        let mut value = self.rest.to_owned();
        for line in document.lines[line_index + 1..self.find_end(document, line_index, limit)]
            .iter()
            .filter(|line| line.is_visible_text())
        {
            value.push(if line.kind == LineKind::Prose { ' ' } else { '\n' });
            value.push_str(line.text);
        }
        value.trim().to_owned()
    }
}

/// Returns the byte range of the Approach field in a unit's `text`.
pub(crate) fn find_approach_range(text: &str) -> Option<Range<usize>> {
    let document = MarkdownDocument::new(text, 0);
    let field_name_at =
        |line_index: usize| Field::parse(&document.lines[line_index]).map(|field| field.name);
    let first = (0..document.lines.len())
        .find(|&line_index| field_name_at(line_index) == Some(FieldName::Approach))?;
    let is_next_field = |&line_index: &usize| {
        field_name_at(line_index)
            .is_some_and(|name| !matches!(name, FieldName::Approach | FieldName::Other))
    };
    let end = (first + 1..document.lines.len()).find(is_next_field).unwrap_or(document.lines.len());
    let start = document.lines[first].start;
    Some(start..start + document.get_source(first..end).len())
}

#[rustfmt::skip]
const FIELD_LABELS: &[(FieldName, &[&str])] = &[
    (FieldName::Goal, &["goal", "goals", "objective", "purpose", "目标", "目標", "目的", "цель"]),
    (FieldName::Requirements, &["requirements", "requirement", "covers", "需求", "要件", "требования"]),
    (FieldName::Dependencies, &[
        "dependencies", "dependency", "depends", "depends on", "depends-on", "dependson", "depends upon",
        "dependent on", "deps", "blocked by", "依赖", "依賴", "依存", "依存関係", "의존성", "зависимости",
        "dependencias", "dependências", "depende de", "dépendances", "abhängigkeiten",
    ]),
    (FieldName::Prerequisites, &[
        "prerequisites", "prerequisite", "prereqs", "prereq", "requires", "前提", "前提条件", "前置", "前置条件",
    ]),
    (FieldName::Ordering, &["after", "needs", "sequencing", "ordering"]),
    (FieldName::Blocks, &["blocks", "unblocks"]),
    (FieldName::Status, &["status", "状态", "狀態", "ステータス", "статус"]),
    (FieldName::Issue, &["issue", "github issue", "tracking issue"]),
    (FieldName::Files, &["files", "file", "文件", "ファイル", "файлы"]),
    (FieldName::Approach, &["approach", "technical design"]),
    (FieldName::Tests, &["test scenarios", "tests", "verification", "acceptance criteria"]),
];

fn find_field_name(label: &str) -> Option<FieldName> {
    let label = label.split(['(', '（']).next()?.trim().trim_end_matches('.').to_lowercase();
    // As in "Files to change" and "Dependencies / sequencing".
    let label = ["files ", "dependencies ", "dependencies/"]
        .iter()
        .find(|word| label.starts_with(**word))
        .map_or(label.as_str(), |word| word.trim_end_matches([' ', '/']));
    FIELD_LABELS.iter().find(|(_, labels)| labels.contains(&label)).map(|&(name, _)| name)
}
