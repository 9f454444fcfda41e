//! Rows that have an id, such as `R3`, `FR-009` or requirement `2.1`, and citations of those ids.

use std::ops::Range;

use indexmap::IndexSet;

use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::{LabelKind, UnitLabel};
use crate::plan::markdown::line::LineKind;
use crate::plan::markdown::token::{ProseToken, find_range_end, tokenize};
use crate::plan::unit_id::normalize_number;

/// A row's series, in upper case, and its number. Plain requirement numbers are of series `R`.
pub(crate) type RowId = (String, String);

const MAX_RANGE_LEN: usize = 200;

/// Returns the rows that start within `lines`. A row that is a heading may extend to line `limit`.
pub(crate) fn find_rows(
    document: &MarkdownDocument,
    lines: Range<usize>,
    limit: usize,
) -> Vec<(RowId, String)> {
    let mut rows = Vec::new();
    let mut table_header = None;
    for index in lines.clone().filter(|&index| document.lines[index].is_visible_text()) {
        let line = document.lines[index];
        let in_table = line.text.starts_with('|');
        table_header = in_table.then(|| table_header.unwrap_or(line.text));
        let leading_tokens = tokenize(&line.text[..line.text.floor_char_boundary(40)]);
        let first = leading_tokens.iter().position(ProseToken::is_word).unwrap_or(0);
        let starts_block = line.kind != LineKind::Prose
            || in_table
            || line.text.starts_with("**")
            || index == 0
            || document.lines[index - 1].kind != LineKind::Prose;
        let dotted_number = || {
            leading_tokens
                .first()?
                .as_number()
                .filter(|number| number.contains('.') && line.heading_level().is_none())
        };
        let id = parse_row_id(&leading_tokens, first)
            .map(|(id, _)| id)
            .or_else(|| dotted_number().map(|number| new_row_id("R", number)));
        let Some(id) = id.filter(|_| starts_block) else { continue };
        let end = if in_table { index + 1 } else { document.find_block_end(index).min(limit) };
        let text = document.get_source(index..end);
        if line.heading_level().is_some() && id.0 == "R" {
            rows.extend(find_criteria_rows(document, index..end, &id.1));
        }
        rows.push((
            id,
            if in_table {
                format!("{}\n{text}", table_header.unwrap_or_default())
            } else {
                text.to_owned()
            },
        ));
    }
    rows
}

/// Returns the ids that `text` cites, with ranges expanded.
pub(crate) fn find_citations(text: &str) -> IndexSet<RowId> {
    let tokens = tokenize(text);
    let (mut ids, mut index) = (Vec::new(), 0);
    while index < tokens.len() {
        let Some((mut id, mut next_index)) = parse_row_id(&tokens, index) else {
            index += 1;
            continue;
        };
        let series = id.0.clone();
        let parse_bare_number =
            |index: usize| Some((new_row_id(&series, tokens.get(index)?.as_number()?), index + 1));
        loop {
            let last = find_range_end(&tokens, next_index)
                .and_then(|end| parse_row_id(&tokens, end).or_else(|| parse_bare_number(end)));
            ids.push(id.clone());
            if let Some((last, end)) = last {
                ids.extend(expand_range(&id, &last));
                ids.push(last);
                next_index = end;
            }
            let separator_count = tokens[next_index..]
                .iter()
                .take_while(|token| token.is_any_of(&[",", "/", "and"]))
                .count();
            match parse_bare_number(next_index + separator_count).filter(|_| separator_count > 0) {
                Some(next) => (id, next_index) = next,
                None => break,
            }
        }
        index = next_index;
    }
    ids.into_iter().collect()
}

/// Parses the id that starts at `tokens[index]`. Returns it with the index of the next token.
fn parse_row_id(tokens: &[ProseToken], index: usize) -> Option<(RowId, usize)> {
    let token = tokens.get(index)?;
    let is_series = |letters: &str| {
        letters.len() <= 4
            && letters.bytes().all(|byte| byte.is_ascii_uppercase())
            && !matches!(letters, "U" | "T" | "P")
    };
    if let Some((series, number)) = token.split_prefixed_number() {
        return is_series(series).then(|| (new_row_id(series, number), index + 1));
    }
    let (series, number_index) = match token.lowercase.as_str() {
        "requirement" | "requirements" | "req" | "要件" | "需求" => ("R", index + 1),
        "user" if tokens.get(index + 1)?.is_any_of(&["story"]) => ("US", index + 2),
        "property" => ("PROPERTY", index + 1),
        _ if is_series(token.raw) && tokens.get(index + 1)?.is_any_of(&["-"]) => {
            (token.raw, index + 1)
        }
        _ => return None,
    };
    let number_index = number_index + usize::from(tokens.get(number_index)?.is_any_of(&[":", "-"]));
    Some((new_row_id(series, tokens.get(number_index)?.as_number()?), number_index + 1))
}

fn new_row_id(series: &str, number: &str) -> RowId {
    (if series == "REQ" { "R" } else { series }.to_owned(), normalize_number(number))
}

/// Returns the ids strictly between `from` and `to`, such as `R2` and `R5`, or `3.1` and `3.4`.
fn expand_range(from: &RowId, to: &RowId) -> Vec<RowId> {
    let split_last_number = |number: &str| {
        let (stem, last) = number.split_at(number.rfind('.').map_or(0, |dot| dot + 1));
        Some((stem.to_owned(), last.trim_end_matches(char::is_alphabetic).parse::<u32>().ok()?))
    };
    match (split_last_number(&from.1), split_last_number(&to.1)) {
        (Some((stem, low)), Some((other_stem, high))) if from.0 == to.0 && stem == other_stem => {
            (low..high)
                .skip(1)
                .take(MAX_RANGE_LEN)
                .map(|n| (from.0.clone(), format!("{stem}{n}")))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The numbered items under `Requirement 3`, which are cited as `3.1`, `3.2` and so on.
fn find_criteria_rows(
    document: &MarkdownDocument,
    lines: Range<usize>,
    requirement: &str,
) -> Vec<(RowId, String)> {
    let parse_criterion = |index: usize| {
        let line = document.lines[index];
        let label = UnitLabel::parse(line.text).filter(|label| {
            label.kind == LabelKind::Bare && line.kind == LineKind::Item(None) && line.indent < 2
        })?;
        let number = format!("{requirement}.{}", label.number);
        let text = document
            .get_source(index..document.find_block_end(index))
            .trim_start()
            .strip_prefix(label.number)?;
        Some((new_row_id("R", &number), format!("- {number}{text}")))
    };
    lines.filter_map(parse_criterion).collect()
}
