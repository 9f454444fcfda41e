//! Classifies a document's checkboxes as work items or acceptance criteria.

use super::document::MarkdownDocument;

/// A checkbox that is not nested in another.
pub(crate) struct TopLevelCheckbox {
    pub line_index: usize,
    pub is_criterion: bool,
}

const CRITERIA_KEYWORDS: &[&str] =
    &["criteria", "definition of done", "success metric", "quality gate", "验收", "受け入れ"];

pub(crate) fn find_top_level(document: &MarkdownDocument) -> Vec<TopLevelCheckbox> {
    let (mut checkboxes, mut covered_until) = (Vec::new(), 0);
    // The level of the enclosing criteria heading, if any.
    let mut criteria_level: Option<usize> = None;
    for (line_index, line) in document.lines.iter().enumerate() {
        if let Some(level) = line.heading_level() {
            let starts_criteria = || level > 1 && is_criteria_heading(line.text);
            criteria_level = criteria_level
                .filter(|&outer_level| outer_level < level)
                .or_else(|| starts_criteria().then_some(level));
        } else if line.checkbox().is_some() && line_index >= covered_until && !line.text.is_empty()
        {
            covered_until = document.find_block_end(line_index);
            checkboxes
                .push(TopLevelCheckbox { line_index, is_criterion: criteria_level.is_some() });
        }
    }
    checkboxes
}

pub(crate) fn is_criteria_heading(heading: &str) -> bool {
    contains_any(heading, CRITERIA_KEYWORDS)
}

pub(crate) fn contains_any(heading: &str, keywords: &[&str]) -> bool {
    let heading = heading.to_lowercase();
    keywords.iter().any(|keyword| heading.contains(keyword))
}
