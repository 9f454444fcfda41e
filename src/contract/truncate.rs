//! Truncates a contract that exceeds the size limit, least important sections first.

use super::{Contract, Excerpt, SectionKind, Truncation};
use crate::plan;

/// The maximum length of a rendered contract.
pub const MAX_CONTRACT_CHARS: usize = 48_000;
/// Every section keeps its beginning, so that the agent knows its subject.
const MIN_SECTION_CHARS: usize = 800;
/// Space reserved for the list of truncated sections.
const TRUNCATION_NOTE_CHARS: usize = 2_500;
const TRUNCATION_MARKER: &str = "[… truncated …]";

/// Truncates `contract` to `MAX_CONTRACT_CHARS`. `unit_line` is the line at which the unit starts
/// in the plan file.
pub(crate) fn truncate_contract(contract: &mut Contract, unit_line: usize) {
    let length = contract.render().chars().count();
    if length <= MAX_CONTRACT_CHARS {
        return;
    }
    let mut excess = length + TRUNCATION_NOTE_CHARS - MAX_CONTRACT_CHARS;
    let Contract {
        text, context, rules, directory_rules, spec_rows, plan_file, truncations, ..
    } = contract;
    // Text that is not in a file cannot be read elsewhere, so it is never truncated.
    let unit_source =
        plan_file.as_ref().filter(|_| unit_line > 0).map(|file| format!("{file}:{unit_line}"));
    let approach = plan::find_approach_range(text).filter(|_| unit_source.is_some());
    let mut approach_text = approach.clone().map(|range| text[range].to_owned());

    let (design, other_excerpts): (Vec<_>, Vec<_>) = context
        .iter_mut()
        .filter(|excerpt| excerpt.source.is_some())
        .partition(|excerpt| excerpt.kind == SectionKind::Design);
    let (cited, other_excerpts): (Vec<_>, Vec<_>) =
        other_excerpts.into_iter().partition(|excerpt| excerpt.kind == SectionKind::Cited);
    truncate_longest_sections(
        design.into_iter().map(TruncatableSection::from_excerpt).collect(),
        &mut excess,
        truncations,
    );
    let unit_section = |text, section: &str, keep_tail| TruncatableSection {
        text,
        keep_tail,
        truncation: Truncation { section: section.to_owned(), source: unit_source.clone() },
    };
    let sections = other_excerpts
        .into_iter()
        .map(TruncatableSection::from_excerpt)
        .chain(approach_text.as_mut().map(|text| unit_section(text, "The unit's Approach", false)));
    truncate_longest_sections(sections.collect(), &mut excess, truncations);
    if let Some((range, truncated_text)) = approach.zip(approach_text) {
        text.replace_range(range, &truncated_text);
    }
    truncate_longest_sections(
        rules.iter_mut().chain(directory_rules).map(TruncatableSection::from_excerpt).collect(),
        &mut excess,
        truncations,
    );
    let middle = unit_source.is_some().then(|| TruncatableSection {
        text,
        keep_tail: true,
        truncation: Truncation {
            section: "The middle of the unit".to_owned(),
            source: unit_source.clone(),
        },
    });
    truncate_longest_sections(
        cited.into_iter().map(TruncatableSection::from_excerpt).chain(middle).collect(),
        &mut excess,
        truncations,
    );
    truncate_longest_sections(
        spec_rows.iter_mut().map(TruncatableSection::from_excerpt).collect(),
        &mut excess,
        truncations,
    );
}

struct TruncatableSection<'a> {
    text: &'a mut String,
    /// Set for a unit's text, which ends with its tests and verification steps.
    keep_tail: bool,
    truncation: Truncation,
}

impl<'a> TruncatableSection<'a> {
    fn from_excerpt(excerpt: &'a mut Excerpt) -> Self {
        let truncation = Truncation {
            section: excerpt.kind.as_heading().to_owned(),
            source: excerpt.source.clone(),
        };
        Self { text: &mut excerpt.text, keep_tail: false, truncation }
    }
}

/// Truncates the longest `sections` to the greatest common length that saves `excess` characters.
fn truncate_longest_sections(
    sections: Vec<TruncatableSection>,
    excess: &mut usize,
    truncations: &mut Vec<Truncation>,
) {
    let lengths: Vec<_> = sections.iter().map(|section| section.text.chars().count()).collect();
    let count_saved_chars = |max_chars: usize| {
        lengths.iter().map(|length| length.saturating_sub(max_chars)).sum::<usize>()
    };
    let (mut max_chars, mut upper_bound) =
        (MIN_SECTION_CHARS, lengths.iter().max().map_or(0, |max_length| max_length + 1));
    while max_chars + 1 < upper_bound {
        let middle = max_chars.midpoint(upper_bound);
        if count_saved_chars(middle) >= *excess { max_chars = middle } else { upper_bound = middle }
    }
    for (section, length) in
        sections.into_iter().zip(&lengths).filter(|&(_, &length)| length > max_chars)
    {
        *section.text = truncate_text(section.text, max_chars, section.keep_tail);
        *excess = excess.saturating_sub(length - section.text.chars().count());
        truncations.push(section.truncation);
    }
}

/// Truncates `text` to `max_chars`, at a line boundary unless that would lose half of the kept
/// text.
fn truncate_text(text: &str, max_chars: usize, keep_tail: bool) -> String {
    let available_chars = max_chars - TRUNCATION_MARKER.len() - 2;
    let tail_chars = if keep_tail { available_chars / 3 } else { 0 };
    let head = &text[..text
        .char_indices()
        .nth(available_chars - tail_chars)
        .map_or(text.len(), |(index, _)| index)];
    let head =
        head.rfind('\n').filter(|&end| end > head.len() / 2).map_or(head, |end| &head[..end]);
    let tail = &text[text
        .char_indices()
        .rev()
        .take(tail_chars)
        .last()
        .map_or(text.len(), |(index, _)| index)..];
    let tail = tail
        .find('\n')
        .filter(|&start| start < tail.len() / 2)
        .map_or(tail, |start| &tail[start + 1..]);
    format!("{head}\n{TRUNCATION_MARKER}\n{tail}").trim_end().to_owned()
}
