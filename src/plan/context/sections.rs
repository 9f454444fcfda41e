//! The text of a plan, or of a related document, that is outside every unit.

use std::collections::HashMap;
use std::ops::Range;

use indexmap::IndexSet;

use super::citations::{self, RowId};
use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::front_matter::FrontMatter;
use crate::plan::markdown::line::{LineKind, to_plain_text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanContext {
    /// The text on each topic, with its own headings, in document order.
    topics: HashMap<Topic, String>,
    /// Requirements, decisions and the like that a unit can cite, such as `R3` or `FR-009`.
    rows: HashMap<RowId, String>,
}

/// Ordered from most to least important for an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Summary,
    Scope,
    Decisions,
    Requirements,
    Design,
    Other,
}

/// A heading gets the first topic that has a keyword in it.
#[rustfmt::skip]
const TOPIC_KEYWORDS: &[(Topic, &[&str])] = &[
    (Topic::Other, &["alternative", "source", "reference", "research", "risk", "progress", "post-completion", "parallel", "execution", "format"]),
    (Topic::Scope, &["scope", "non-goal", "non goal", "boundar", "constraint", "assumption", "stop condition", "范围", "非目标", "スコープ"]),
    (Topic::Decisions, &["decision", "resolved", "convention", "development approach", "principle", "definition of done", "clarification", "决策", "決定"]),
    (Topic::Requirements, &["requirement", "acceptance", "user stor", "user scenario", "success criteria", "需求", "要件"]),
    (Topic::Design, &["design", "architecture", "solution", "approach", "technical", "testing strategy", "verification", "validation", "structure", "deferred to implementation", "设计", "設計"]),
    (Topic::Summary, &["summary", "overview", "goal", "problem", "purpose", "objective", "introduction", "background", "motivation", "why", "what changes", "context", "概述", "概要", "目标", "背景"]),
];

impl Topic {
    /// The topics that are included in a unit's contract.
    pub const INCLUDED_IN_CONTRACT: [Self; 5] =
        [Self::Summary, Self::Scope, Self::Decisions, Self::Requirements, Self::Design];
}

impl PlanContext {
    /// Parses a whole document that has no units, such as a spec.
    pub fn from_document(text: &str) -> Self {
        Self::from_lines_outside(
            &MarkdownDocument::new(text, FrontMatter::parse(text).byte_len),
            &[],
        )
    }

    pub fn get_topic_text(&self, topic: Topic) -> &str {
        self.topics.get(&topic).map_or("", |text| text.trim_end())
    }

    /// Returns the rows that exist for `ids`, in the same order.
    pub fn find_rows(&self, ids: &IndexSet<RowId>) -> Vec<&str> {
        ids.iter().filter_map(|id| self.rows.get(id)).map(String::as_str).collect()
    }

    pub fn has_row(&self, id: &RowId) -> bool {
        self.rows.contains_key(id)
    }

    pub fn from_summary(summary: &str) -> Self {
        Self { topics: [(Topic::Summary, summary.trim().to_owned())].into(), rows: HashMap::new() }
    }

    /// `excluded` holds the line ranges of the units and their group headings, sorted by start.
    pub fn from_lines_outside(document: &MarkdownDocument, excluded: &[Range<usize>]) -> Self {
        let mut context = Self::default();
        // A heading that matches no keyword has no topic, so that its subsections can have their
        // own.
        let mut parents: Vec<(usize, Option<Topic>)> = Vec::new();
        let first_unit = excluded.first().map_or(0, |range| range.start);
        let mut excluded = excluded.iter().peekable();
        let mut index = document.front_matter_lines;
        while index < document.lines.len() {
            if let Some(range) = excluded.next_if(|range| range.start <= index) {
                if let Some(level) = document.lines[range.start].heading_level() {
                    parents.retain(|&(parent_level, _)| parent_level < level);
                }
                index = index.max(range.end);
                continue;
            }
            let limit = excluded.peek().map_or(document.lines.len(), |range| range.start);
            let end = (index + 1..limit)
                .find(|&next| document.lines[next].heading_level().is_some())
                .unwrap_or(limit);
            let is_preamble =
                parents.is_empty() && context.topics.keys().all(|&topic| topic == Topic::Summary);
            let topic = match document.lines[index].heading_level() {
                Some(1) | None if is_preamble => Topic::Summary,
                Some(level) => {
                    parents.retain(|&(parent_level, _)| parent_level < level);
                    let topic = classify_heading(
                        document.lines[index].text,
                        parents.last().and_then(|&(_, topic)| topic),
                    );
                    parents.push((level, topic));
                    // An unclassified section before the first unit is treated as design
                    // information.
                    topic.unwrap_or(if index < first_unit { Topic::Design } else { Topic::Other })
                }
                None => Topic::Other,
            };
            context.add_section(document, index..end, topic, limit);
            index = end;
        }
        context
    }

    fn add_section(
        &mut self,
        document: &MarkdownDocument,
        lines: Range<usize>,
        topic: Topic,
        limit: usize,
    ) {
        for (id, row) in citations::find_rows(document, lines.clone(), limit) {
            // A table that traces requirements to units may come before the requirements.
            let existing_row = self.rows.entry(id).or_default();
            if existing_row.is_empty() || (existing_row.starts_with('|') && !row.starts_with('|')) {
                *existing_row = row;
            }
        }
        let first = document.lines[lines.start];
        let has_no_body = document.get_source(lines.start + 1..lines.end).is_empty();
        let has_subsections =
            lines.end < limit && document.lines[lines.end].heading_level() > first.heading_level();
        if first.kind == LineKind::Heading(1)
            || first.heading_level().is_none()
            || !has_no_body
            || has_subsections
        {
            let start = lines.start
                + usize::from(first.kind == LineKind::Heading(1) && topic == Topic::Summary);
            let source = remove_tool_instructions(document.get_source(start..lines.end));
            if !source.is_empty() {
                self.topics.entry(topic).or_default().extend([&source, "\n\n"]);
            }
        }
    }
}

/// Whether `heading` starts a plan's summary, scope, decisions or requirements.
pub(crate) fn is_context_heading(heading: &str) -> bool {
    classify_heading(heading, None).is_some_and(|topic| topic < Topic::Design)
}

/// A subsection inherits `parent_topic`, except for the combinations listed in the match.
fn classify_heading(heading: &str, parent_topic: Option<Topic>) -> Option<Topic> {
    let heading = to_plain_text(heading).to_lowercase();
    let matches_word_start = |keyword: &&str| {
        heading.match_indices(*keyword).any(|(index, _)| {
            !heading[..index].ends_with(|character: char| character.is_ascii_alphabetic())
        })
    };
    let own_topic = TOPIC_KEYWORDS
        .iter()
        .find(|(_, keywords)| keywords.iter().any(matches_word_start))
        .map(|&(topic, _)| topic);
    match (parent_topic, own_topic) {
        (None | Some(Topic::Other), Some(_))
        | (Some(Topic::Design), Some(Topic::Decisions))
        | (Some(Topic::Summary), Some(Topic::Scope | Topic::Decisions)) => own_topic,
        _ => parent_topic,
    }
}

/// Removes lines that tell an agent to execute the whole plan with another tool.
fn remove_tool_instructions(text: &str) -> String {
    let is_instruction = |line: &&str| {
        line.starts_with('>') && line.contains("SUB-SKILL")
            || line.starts_with("> **For ") && line.contains("REQUIRED")
    };
    text.lines()
        .filter(|line| !is_instruction(line))
        .collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}
