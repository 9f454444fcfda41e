//! The result types of children. The JSON Schemas are generated from these types, including their
//! doc comments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Finding;
use crate::config::Severity;
use crate::guard;

/// The result of coding, a fix or a conflict resolution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkResult {
    /// The commit title for the whole unit: one line, in the repository's style.
    #[serde(default)]
    pub title: String,
    /// What changed and why, for a reader who has not seen the diff.
    #[serde(default)]
    pub description: String,
    pub handoff: Handoff,
    /// One entry for each finding that you were given.
    #[serde(default)]
    pub dispositions: Vec<Disposition>,
    /// Set only if you cannot continue without the user. The unit waits until they answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Set only if the unit needs no change at all: the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "unchanged")]
    pub no_change_reason: Option<String>,
}

/// What later units and the plan's author need to know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Handoff {
    /// Where your implementation differs from the plan.
    pub deviations: Vec<Deviation>,
    /// Work that you found but did not do, because it is outside this unit.
    pub follow_ups: Vec<FollowUp>,
    /// Criteria of this unit that you did not verify with a test or a run.
    pub unproven: Vec<UnprovenCriterion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deviation {
    #[serde(rename = "from")]
    pub planned: String,
    #[serde(rename = "to")]
    pub actual: String,
    #[serde(rename = "why")]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FollowUp {
    #[serde(rename = "what")]
    pub description: String,
    #[serde(rename = "where")]
    pub location: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnprovenCriterion {
    pub criterion: String,
    #[serde(rename = "why")]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disposition {
    /// The finding's id, such as F1.
    pub id: String,
    pub action: FindingAction,
    #[serde(rename = "why")]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingAction {
    Fixed,
    Declined,
}

/// The result of a review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewResult {
    pub verdict: ReviewVerdict,
    /// What you checked and what you concluded, in a few sentences.
    pub summary: String,
    pub findings: Vec<ReviewFinding>,
    /// One entry for each guard finding that you were given.
    #[serde(default)]
    #[serde(rename = "guard")]
    pub guard_dispositions: Vec<GuardDisposition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    Approve,
    RequestChanges,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewFinding {
    pub severity: Severity,
    #[serde(default)]
    pub file: Option<String>,
    #[serde(default)]
    pub line: Option<u32>,
    /// What is wrong, and how to fix it.
    pub message: String,
    /// True if only the user can decide it. The unit then waits for their answer.
    #[serde(default)]
    #[serde(rename = "needs_person")]
    pub needs_user: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GuardDisposition {
    /// The guard finding's id, such as G1.
    pub id: String,
    pub disposition: GuardVerdict,
    #[serde(rename = "why")]
    pub reason: String,
}

/// Whether the tests still prove what they proved before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardVerdict {
    Weakened,
    Intact,
}

#[derive(Deserialize)]
struct QuestionOnlyResult {
    question: String,
}

impl WorkResult {
    /// Parses and validates a child's result. The error is sent to the child, which gets one more
    /// attempt.
    pub fn parse(text: &str, findings: &[Finding]) -> Result<Self, String> {
        // A question must reach the user even if the required fields are missing.
        let result: Self = parse_json(text).or_else(|error| match parse_json(text) {
            Ok(QuestionOnlyResult { question }) if !question.trim().is_empty() => {
                Ok(Self { question: Some(question), ..Self::default() })
            }
            _ => Err(error),
        })?;
        if result.question.as_ref().is_none_or(|question| question.trim().is_empty()) {
            let answered_ids: Vec<_> =
                result.dispositions.iter().map(|disposition| &disposition.id).collect();
            require_all_ids(
                "dispositions",
                findings.iter().map(|finding| &finding.id),
                &answered_ids,
            )?;
        }
        Ok(result)
    }
}

impl ReviewResult {
    /// Parses and validates a reviewer's result. The error is sent to the reviewer, which gets one
    /// more attempt.
    pub fn parse(text: &str, guard_findings: &[guard::GuardFinding]) -> Result<Self, String> {
        let result: Self = parse_json(text)?;
        let answered_ids: Vec<_> =
            result.guard_dispositions.iter().map(|disposition| &disposition.id).collect();
        require_all_ids("guard", guard_findings.iter().map(|finding| &finding.id), &answered_ids)?;
        Ok(result)
    }
}

pub fn parse_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = crate::text::normalize_text(text);
    // serde would also accept an array of field values as a struct.
    if text.trim_start().starts_with('[') {
        return Err("the result is a list, not one JSON object".into());
    }
    serde_json::from_str(&text).map_err(|error| {
        format!(
            "the result does not match the schema: {}",
            crate::text::truncate_to_line(&error.to_string(), 300)
        )
    })
}

fn require_all_ids<'a>(
    field_name: &str,
    ids: impl Iterator<Item = &'a String>,
    answered_ids: &[&String],
) -> Result<(), String> {
    let missing: Vec<_> = ids.filter(|id| !answered_ids.contains(id)).map(String::as_str).collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(format!("`{field_name}` has no entry for {}", missing.join(", ")))
    }
}

impl FindingAction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Declined => "declined",
        }
    }
}

impl Handoff {
    /// Formats each entry as a labelled line.
    pub fn format_lines(&self) -> Vec<String> {
        let deviations = self.deviations.iter().map(|deviation| {
            format!(
                "Deviation: {} instead of {} ({})",
                deviation.actual, deviation.planned, deviation.reason
            )
        });
        let follow_ups = self.follow_ups.iter().map(|follow_up| {
            format!("Follow-up: {} ({})", follow_up.description, follow_up.location)
        });
        let unproven = self
            .unproven
            .iter()
            .map(|entry| format!("Unproven: {} ({})", entry.criterion, entry.reason));
        deviations.chain(follow_ups).chain(unproven).collect()
    }

    /// Appends the entries of `other` that are not already present.
    pub fn extend_unique(&mut self, other: Self) {
        append_unique(&mut self.deviations, other.deviations);
        append_unique(&mut self.follow_ups, other.follow_ups);
        append_unique(&mut self.unproven, other.unproven);
    }
}

fn append_unique<T: PartialEq>(existing: &mut Vec<T>, other: Vec<T>) {
    for item in other {
        if !existing.contains(&item) {
            existing.push(item);
        }
    }
}
