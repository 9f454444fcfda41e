//! Writes plans and units in the native format.

use super::context::sections::Topic;
use super::markdown::document::MarkdownDocument;
use super::markdown::field::{Field, FieldName};
use super::markdown::label::{LabelKind, UnitLabel};
use super::model::{Dependency, DependencyOrigin, Plan, PlanUnit, PlanUnitStatus};
use crate::ids::UnitId;

impl Plan {
    /// Serializes the plan in the native format, which parses back to the same units.
    pub fn to_markdown(&self) -> String {
        let mut parts = vec![format!("# {}", crate::text::truncate_to_line(&self.title, 200))];
        let context =
            Topic::INCLUDED_IN_CONTRACT.iter().map(|&topic| self.context.get_topic_text(topic));
        parts.extend(context.filter(|text| !text.is_empty()).map(escape_structure));
        parts.push("## Implementation Units".to_owned());
        for unit in &self.units {
            let status = match &unit.status {
                PlanUnitStatus::Done => Some("done"),
                PlanUnitStatus::Deferred(reason) => Some(reason.as_str()),
                _ => None,
            };
            // Text that this module wrote is kept as it is.
            let is_native = unit.text.starts_with(&format_unit(
                &unit.id,
                &unit.title,
                &unit.depends_on,
                status,
                "",
            ));
            parts.push(if is_native {
                unit.text.clone()
            } else {
                format_unit(&unit.id, &unit.title, &unit.depends_on, status, &unit.text)
            });
        }
        parts.join("\n\n") + "\n"
    }
}

impl PlanUnit {
    /// Creates a unit that does not come from a file. `text` is its body, without a heading.
    pub fn from_text(id: UnitId, title: &str, text: &str, depends_on: &[UnitId]) -> Self {
        let title = crate::text::truncate_to_line(title, 200);
        let to_dependency = |unit: &UnitId| Dependency {
            unit: unit.clone(),
            origin: DependencyOrigin::Stated(unit.to_string()),
        };
        let depends_on: Vec<_> = depends_on.iter().map(to_dependency).collect();
        Self {
            text: format_unit(&id, &title, &depends_on, None, &crate::text::normalize_text(text)),
            id,
            title,
            depends_on,
            status: PlanUnitStatus::Open,
            issue: None,
            line: 0,
            group: None,
            conditions: Vec::new(),
            included_units: Vec::new(),
        }
    }
}

fn format_unit(
    id: &UnitId,
    title: &str,
    dependencies: &[Dependency],
    status: Option<&str>,
    body: &str,
) -> String {
    let dependencies: Vec<_> =
        dependencies.iter().map(|dependency| dependency.unit.as_str()).collect();
    let dependencies =
        if dependencies.is_empty() { "None".to_owned() } else { dependencies.join(", ") };
    let status = status.map(|reason| format!("\n- **Status**: {reason}")).unwrap_or_default();
    let title: String = title
        .chars()
        .flat_map(|character| {
            "\\*_`[]<&~#".contains(character).then_some('\\').into_iter().chain([character])
        })
        .collect();
    format!(
        "### {id}. {title}\n\n- **Dependencies**: {dependencies}{status}\n\n{}",
        escape_structure(body.trim())
    )
    .trim_end()
    .to_owned()
}

/// Wraps `text` in a fence if any of its lines could be parsed as plan structure.
fn escape_structure(text: &str) -> String {
    let has_structure = MarkdownDocument::new(text, 0).lines.iter().any(|line| {
        line.heading_level().is_some()
            || line.checkbox().is_some()
            || ["```", "~~~", "<!--"].iter().any(|delimiter| line.text.starts_with(delimiter))
            || UnitLabel::parse(line.text).is_some_and(|label| label.kind == LabelKind::Unit)
            || Field::parse_all(line).any(|field| {
                matches!(
                    field.name,
                    FieldName::Dependencies
                        | FieldName::Prerequisites
                        | FieldName::Ordering
                        | FieldName::Blocks
                        | FieldName::Status
                )
            })
    });
    if has_structure { wrap_in_fence(text) } else { text.to_owned() }
}

/// Wraps `text` in a fence that is longer than any backtick run in it.
pub(crate) fn wrap_in_fence(text: &str) -> String {
    let max_backtick_run =
        text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(max_backtick_run.max(3) + 1);
    format!("{fence}markdown\n{text}\n{fence}")
}
