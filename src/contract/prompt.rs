//! Renders a prompt from a role's instructions, the contract and the input.

use super::{AgentInput, ExploreResult, Finding, OrchestratorResult, ReviewResult, WorkResult};
use crate::ids::Role;
use crate::text;

/// The total size of the findings in one prompt. The input file has them untruncated.
const MAX_FINDINGS_BYTES: usize = 60_000;

/// Returns the fixed instructions for `role`.
pub(crate) fn get_role_instructions(role: Role) -> String {
    let instructions = match role {
        Role::Coding => include_str!("prompts/coding.md"),
        Role::Fix => include_str!("prompts/fix.md"),
        Role::Resolve => include_str!("prompts/resolve.md"),
        Role::Review => include_str!("prompts/review.md"),
        Role::Orchestrate => include_str!("prompts/orchestrate.md"),
        Role::Explore => include_str!("prompts/explore.md"),
    };
    if role.is_writer() {
        format!("{instructions}\n{}", include_str!("prompts/writing.md"))
    } else {
        instructions.into()
    }
}

/// Generates the JSON Schema of the result of `role`. Subschemas are inlined, since not every
/// provider resolves `$ref`.
pub(crate) fn generate_result_schema(role: Role) -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true);
    let generator = settings.into_generator();
    match role {
        Role::Coding | Role::Fix | Role::Resolve => generator.into_root_schema_for::<WorkResult>(),
        Role::Review => generator.into_root_schema_for::<ReviewResult>(),
        Role::Orchestrate => generator.into_root_schema_for::<OrchestratorResult>(),
        Role::Explore => generator.into_root_schema_for::<ExploreResult>(),
    }
}

/// Appends a section to `prompt`, unless `items` is empty.
pub(crate) fn append_section(
    prompt: &mut String,
    heading: &str,
    intro: &str,
    items: impl IntoIterator<Item = String>,
) {
    let items: Vec<_> = items.into_iter().collect();
    if !items.is_empty() {
        let intro = if intro.is_empty() { String::new() } else { format!("{intro}\n\n") };
        prompt.push_str(&format!("\n## {heading}\n\n{intro}{}\n", items.join("\n\n")));
    }
}

/// Quotes untrusted `text`, so that it cannot be mistaken for the instructions.
pub(crate) fn format_blockquote(text: &str) -> String {
    text.trim().lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

/// Appends the reason that the child's previous result was rejected, if any.
pub(crate) fn append_validation_error(prompt: &mut String, validation_error: Option<&str>) {
    let intro =
        "This is the last attempt. Give a complete result that matches the schema. The error was:";
    append_section(
        prompt,
        "Your last result was not accepted",
        intro,
        validation_error.map(format_blockquote),
    );
}

impl AgentInput<'_> {
    pub fn render_prompt(&self) -> String {
        let mut prompt = format!(
            "{}\n{}\n",
            get_role_instructions(self.role),
            self.contract.render().trim_end()
        );
        let output = &mut prompt;
        let base = format!(
            "The unit is now based on commit {}, which is `$SHIPCTL_BASE` in your shell.",
            self.base
        );
        let continuation_note = "An earlier session began this job, and all of its work is in this clone. \
                         See `git log` and `git diff $SHIPCTL_BASE`, and continue from there.";
        append_section(
            output,
            "Current state",
            "",
            [Some(base), self.is_continuation.then(|| continuation_note.into())]
                .into_iter()
                .flatten(),
        );
        append_section(output, "Environment", "", [self.environment.render(self.role.is_writer())]);
        append_section(
            output,
            "Changes that will not land",
            "If the unit needs one, correct the ignore rule, or make the change in a tracked file.",
            self.omitted_files.iter().map(|description| format_blockquote(description)),
        );
        let intro = "Each of these gates failed, then passed on the same tree. Report a finding if the change \
                     can cause that. The output is that of the failed attempt.";
        let flaky_gates = self.flaky_gates.iter().map(|gate| {
            format!(
                "`{}`:\n\n{}",
                gate.name,
                format_blockquote(text::take_tail(gate.output, 2_000))
            )
        });
        append_section(output, "Flaky gates", intro, flaky_gates);
        append_section(
            output,
            "The author's description",
            "",
            self.change_summary.iter().flat_map(format_change_summary),
        );
        append_section(
            output,
            "Specs that the change touches",
            "Read each one against the diff.",
            format_path_list(self.specs),
        );
        let earlier_findings = self.dispositions.iter().map(|resolved| {
            let disposition = format!(
                "The fix says {}:\n\n{}",
                resolved.action.as_str(),
                format_blockquote(&resolved.reason)
            );
            format!("{}\n\n{disposition}", format_finding(&resolved.finding, 1_000))
        });
        append_section(output, "Earlier findings", "", earlier_findings);
        let intro = "The guard cannot tell whether these changes weaken a test. Give each one an entry in `guard`: \
                     `weakened` if the tests now prove less without the contract calling for it, else `intact`. \
                     For a finding about a file and not a test, `weakened` means that the unit must not land like this.";
        append_section(
            output,
            "Guard findings",
            intro,
            self.guard_findings
                .iter()
                .map(|guard_finding| format!("- {}: {guard_finding}", guard_finding.id)),
        );
        append_section(output, "Conflicts", "", format_path_list(self.conflicts));
        let max_bytes_per_finding = (MAX_FINDINGS_BYTES / self.findings.len().max(1)).max(400);
        let intro = "Give each one an entry in `dispositions`.";
        append_section(
            output,
            "Findings",
            intro,
            self.findings.iter().map(|finding| format_finding(finding, max_bytes_per_finding)),
        );
        let replies =
            self.replies.iter().zip(&self.questions).map(|(reply, question)| match question {
                Some(question) => {
                    format!(
                        "Asked:\n\n{}\n\nAnswered:\n\n{}",
                        format_blockquote(question),
                        format_blockquote(reply)
                    )
                }
                None => format!("Message:\n\n{}", format_blockquote(reply)),
            });
        let intro =
            "From the users who run this plan, oldest first. They take precedence over the plan.";
        append_section(output, "Replies", intro, replies);
        append_validation_error(output, self.validation_error);
        prompt
    }
}

fn format_change_summary(summary: &super::ChangeSummary) -> Vec<String> {
    let mut parts =
        vec![format_blockquote(&format!("{}\n\n{}", summary.title, summary.description))];
    parts.extend(summary.handoff.format_lines().iter().map(|line| format_blockquote(line)));
    if let Some(reason) = summary.no_change_reason {
        parts.push(format!("If the diff is empty, approve only if the tree already meets the contract. The author says:\n\n{}", format_blockquote(reason)));
    }
    parts
}

/// A message longer than `max_bytes` keeps its first line and its end, where a failing command
/// reports its error.
fn format_finding(finding: &Finding, max_bytes: usize) -> String {
    let location =
        finding.format_location().map(|location| format!(", at {location}")).unwrap_or_default();
    let (first_line, rest) = finding.message.split_once('\n').unwrap_or((&finding.message, ""));
    let ellipsis = if rest.len() > max_bytes { "[…]\n" } else { "" };
    let message =
        format_blockquote(&format!("{first_line}\n{ellipsis}{}", text::take_tail(rest, max_bytes)));
    format!(
        "{} ({}, from the {}{location}):\n\n{message}",
        finding.id,
        finding.severity.as_str(),
        finding.source.as_str()
    )
}

fn format_path_list(paths: &[String]) -> Option<String> {
    let lines: Vec<_> = paths.iter().map(|path| format!("- `{path}`")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
