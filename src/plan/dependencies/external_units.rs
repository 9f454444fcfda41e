//! Units that a plan describes as moved, dropped or specified in another file.

use super::id_index::IdIndex;
use super::id_references::{self, IdSeries, ReferenceTarget};
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::label::{self, LabelKind};
use crate::plan::markdown::token::{ProseToken, tokenize};

/// Inclusive ranges of unit numbers.
pub(crate) struct ExternalUnits(Vec<(u32, u32)>);

#[rustfmt::skip]
const RELOCATION_KEYWORDS: &[&str] = &[
    "moved", "removed", "dropped", "deleted", "superseded", "folded", "absorbed", "deferred",
    "cancelled", "canceled", "retired", "withdrawn", "descoped", "renumbered", "shipped", "md",
];
/// The maximum number of tokens between an id and a relocation keyword in its sentence.
const MAX_KEYWORD_DISTANCE: usize = 48;

impl ExternalUnits {
    pub(crate) fn from_document(document: &MarkdownDocument, id_index: &IdIndex) -> Self {
        let mut ranges = Vec::new();
        for line in document.lines.iter().filter(|line| line.is_visible_text()) {
            let tokens = tokenize(line.text);
            for list in id_references::find_reference_lists(&tokens, false) {
                let is_former_id = tokens[..list.tokens.start]
                    .last()
                    .is_some_and(|word| word.is_any_of(&["originally", "formerly", "former"]));
                if !is_former_id && !has_relocation_keyword(&tokens[list.tokens.end..]) {
                    continue;
                }
                ranges.extend(list.targets.iter().filter_map(|target| {
                    let (ReferenceTarget::Single(first @ last)
                    | ReferenceTarget::Range(first, last)) = *target
                    else {
                        return None;
                    };
                    let is_unit_id = first.series != IdSeries::Label(LabelKind::Bare)
                        && id_index.is_unit_series(first);
                    label::parse_integer_part(first.number)
                        .zip(label::parse_integer_part(last.number))
                        .filter(|_| is_unit_id)
                }));
            }
        }
        Self(ranges)
    }

    pub(crate) fn contains(&self, number: &str) -> bool {
        label::parse_integer_part(number).is_some_and(|number| {
            self.0.iter().any(|&(first, last)| (first..=last).contains(&number))
        })
    }
}

fn has_relocation_keyword(following_tokens: &[ProseToken]) -> bool {
    let ends_sentence =
        |pair: &[ProseToken]| pair[0].is_any_of(&[".", ";"]) && pair[1].follows_space;
    let end = following_tokens
        .windows(2)
        .take(MAX_KEYWORD_DISTANCE)
        .position(ends_sentence)
        .unwrap_or(MAX_KEYWORD_DISTANCE)
        .min(following_tokens.len());
    following_tokens[..end].iter().any(|word| word.is_any_of(RELOCATION_KEYWORDS))
}
