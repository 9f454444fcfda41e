//! Parses a file into a `Plan`.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::context::sections::{PlanContext, is_context_heading};
use super::dependencies::merge_groups;
use super::dependencies::resolve::resolve_dependencies;
use super::diagnostic::Diagnostic;
use super::dialect::find_unit_spans;
use super::dialect::renumber;
use super::dialect::span::UnitSpan;
use super::dialect::unassigned;
use super::markdown::document::{MAX_PLAN_BYTES, MarkdownDocument};
use super::markdown::field::{Field, FieldName};
use super::markdown::front_matter::FrontMatter;
use super::markdown::label::UnitLabel;
use super::markdown::line::to_plain_text;
use super::model::{Plan, PlanUnit, slugify_truncated};
use super::unit_id::normalize_id;
use super::unit_status;
use crate::ids::PlanId;
use crate::text;

const MAX_PLAN_ID_BYTES: usize = 96;
#[rustfmt::skip]
const GENERIC_TITLE_WORDS: &[&str] = &[
    "implementation", "plan", "tasks", "task", "checklist", "list", "todo", "to-do", "to do", "実装", "計画", "タスク",
    "リスト", "一覧", "实施", "实现", "计划", "任务", "列表", "清单", "實作", "計劃", "任務", "구현", "계획", "작업", "목록",
];

impl Plan {
    /// Fails only if the file cannot be read. Errors in its content are in `diagnostics`.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::parse(path, &text::read_utf8_file(path, MAX_PLAN_BYTES)?))
    }

    pub fn parse(path: &Path, text: &str) -> Self {
        let text = text::normalize_text(text);
        // Text copied from a terminal may contain ANSI escape sequences.
        let text =
            if text.contains('\x1b') { text::strip_control_characters(&text).into() } else { text };
        let front_matter = FrontMatter::parse(&text);
        let document = MarkdownDocument::new(&text, front_matter.byte_len);
        let mut spans = find_unit_spans(&document);
        renumber::qualify_restarted_ids(&document, &mut spans);
        let duplicate_warnings = renumber::rename_duplicate_ids(&mut spans);
        let first = spans.first().filter(|span| !span.is_whole_plan);
        let preamble =
            &document.lines[..first.map_or(document.lines.len(), |span| span.lines.start)];
        let heading = preamble
            .iter()
            .find(|line| line.heading_level() == Some(1))
            .map(|line| to_plain_text(line.text));
        let title =
            heading.or_else(|| front_matter.get("title").map(|(title, _)| title.to_owned()));
        let id = derive_plan_id(path, title.as_deref());
        let title = text::truncate_to_line(title.as_deref().unwrap_or(id.as_str()), 200);

        let mut plan = Self::new_in_memory(id, &title, "");
        plan.path = Some(path.to_owned());
        let title_index = preamble.iter().position(|line| line.heading_level() == Some(1));
        let status = front_matter.get("status").map(|(status, _)| status);
        let status = status.or_else(|| unit_status::find_status_field(&preamble[title_index?..]));
        plan.status =
            status.map(|status| text::truncate_to_line(&to_plain_text(status).to_lowercase(), 200));
        plan.origin = front_matter.get("origin").map(|(origin, _)| origin.to_owned());
        plan.superseded_by =
            front_matter.get("superseded_by").map(|(successor, _)| successor.to_owned());
        match front_matter.parse_merge_actor() {
            Ok(merge) => plan.merge = merge,
            Err(diagnostic) => {
                plan.merge = Some(crate::config::MergeActor::User);
                plan.diagnostics.push(diagnostic);
            }
        }
        let groups = collect_groups(&document, &spans);
        let uses_checkboxes = spans
            .iter()
            .flat_map(|span| &document.lines[span.lines.clone()])
            .any(|line| line.checkbox().is_some());
        let build_grouped_unit = |span: &UnitSpan| PlanUnit {
            group: span.group_line.and_then(|index| groups.get(&index)?.text.clone()),
            ..build_unit(&document, span, uses_checkboxes)
        };
        plan.units = spans.iter().map(build_grouped_unit).collect();
        let mut unit_ranges: Vec<_> = spans.iter().map(|span| span.lines.clone()).collect();
        unit_ranges.extend(groups.into_values().map(|group| group.lines));
        unit_ranges.sort_by_key(|lines| lines.start);
        plan.context = PlanContext::from_lines_outside(&document, &unit_ranges);
        plan.index_units();
        plan.diagnostics.extend(duplicate_warnings);
        plan.diagnostics.extend(unassigned::check_unassigned_checkboxes(&document, &spans));
        plan.diagnostics.extend(unassigned::check_unnumbered_headings(&document, &spans));
        if spans.iter().any(|span| span.is_whole_plan) {
            plan.units[0].title.clone_from(&plan.title);
            let cause = "the plan has criteria but no units, so all of it is one unit";
            plan.diagnostics.push(Diagnostic::warning(
                1,
                cause,
                "to split it, add headings such as `### U1. Title`",
            ));
        }
        if let (Some((successor, line)), None) =
            (front_matter.get("superseded_by"), plan.closed_status())
        {
            let cause = format!("the plan is still open, but says that {successor} supersedes it");
            plan.diagnostics.push(Diagnostic::warning(
                line,
                cause,
                "write `status: superseded`, or remove `superseded_by`",
            ));
        }
        resolve_dependencies(&mut plan, &document, &spans);
        match plan.check_cycles() {
            Some(cycle) => plan.diagnostics.push(cycle),
            None => merge_groups::group_failing_test_units(&mut plan),
        }
        plan.diagnostics.sort_by_key(|diagnostic| diagnostic.line);
        plan.diagnostics.dedup();
        plan
    }

    fn index_units(&mut self) {
        if self.units.is_empty() {
            self.diagnostics.push(Diagnostic::fatal(
                1,
                "the plan has no units",
                "start each unit with a heading such as `### U1. Title`, or write a `- [ ]` checklist",
            ));
        }
        let mut first_lines = HashMap::new();
        for (index, unit) in self.units.iter().enumerate() {
            self.unit_indices.entry(unit.id.clone()).or_insert(index);
            let first_line = *first_lines.entry(normalize_id(&unit.id)).or_insert(unit.line);
            if first_line != unit.line {
                self.diagnostics.push(Diagnostic::fatal(
                    unit.line,
                    format!("{} is also the id of the unit on line {first_line}", unit.id),
                    "give one of them a number that no other unit has",
                ));
            }
        }
    }
}

/// A heading that groups units, with its text before the first of them.
struct UnitGroup {
    lines: Range<usize>,
    text: Option<Arc<str>>,
}

fn collect_groups(document: &MarkdownDocument, spans: &[UnitSpan]) -> BTreeMap<usize, UnitGroup> {
    let is_single_group = spans.iter().all(|span| span.group_line == spans[0].group_line);
    let mut groups = BTreeMap::new();
    for span in spans {
        // Units often follow the plan's last context section without a heading of their own.
        let is_group_heading = |&index: &usize| {
            UnitLabel::parse(document.lines[index].text).is_some()
                || !is_context_heading(document.lines[index].text)
        };
        let Some(index) = span.group_line.filter(is_group_heading) else { continue };
        groups.entry(index).or_insert_with(|| {
            let heading = (index + 1..span.lines.start)
                .find(|&next| document.lines[next].heading_level().is_some());
            let end = heading.unwrap_or(span.lines.start);
            let is_informative =
                !is_single_group || !document.get_source(index + 1..end).is_empty();
            UnitGroup {
                lines: index..end,
                text: is_informative.then(|| document.get_source(index..end).into()),
            }
        });
    }
    groups
}

fn build_unit(document: &MarkdownDocument, span: &UnitSpan, uses_checkboxes: bool) -> PlanUnit {
    let mut fields = document.lines[span.lines.clone()].iter().flat_map(Field::parse_all);
    PlanUnit {
        id: span.id.clone(),
        title: if span.title.is_empty() { span.id.to_string() } else { span.title.clone() },
        text: document.get_source(span.lines.clone()).to_owned(),
        depends_on: Vec::new(),
        status: unit_status::determine_unit_status(document, span, uses_checkboxes),
        issue: fields
            .find(|field| field.name == FieldName::Issue)
            .and_then(|field| parse_issue_number(field.rest)),
        line: span.lines.start + 1,
        group: None,
        conditions: Vec::new(),
        included_units: Vec::new(),
    }
}

/// Parses `#412`, `412` or `[#412](…)`. `owner/name#412` and `ABC-412` refer to other trackers.
fn parse_issue_number(text: &str) -> Option<u64> {
    let word = text.split([' ', ',', ']']).next()?;
    let number = word.rsplit_once("/issues/").map_or(word, |(_, number)| number);
    number.trim_matches(['[', '#', '.', '`', '>', ')']).parse().ok()
}

fn derive_plan_id(path: &Path, title: Option<&str>) -> PlanId {
    let to_slug = |text: &str| {
        Some(slugify_truncated(text, MAX_PLAN_ID_BYTES)).filter(|slug| !slug.is_empty())
    };
    let stem = path.file_stem().and_then(|stem| to_slug(&stem.to_string_lossy()));
    let directory_slug =
        || to_slug(&std::path::absolute(path).ok()?.parent()?.file_name()?.to_string_lossy());
    // Many features have a plan called "Implementation Plan", and they must not share an id.
    let is_specific = |title: &&str| {
        let rest = GENERIC_TITLE_WORDS
            .iter()
            .fold(title.to_lowercase(), |rest, word| rest.replace(word, ""));
        rest.contains(char::is_alphanumeric)
    };
    let id = (stem.clone().filter(|stem| !matches!(stem.as_str(), "plan" | "tasks" | "todo")))
        .or_else(|| title.filter(is_specific).and_then(to_slug))
        .or_else(directory_slug)
        .or(stem);
    PlanId::new(id.unwrap_or_else(|| "plan".to_owned()))
}
