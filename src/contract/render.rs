//! Renders a contract as markdown. Quoted text is fenced, so that it cannot be mistaken for the
//! contract's headings.

use super::{Contract, Excerpt, FileOverlap};
use crate::plan::wrap_in_fence;
use crate::text::truncate_to_line;

const MAX_DEVIATION_BYTES: usize = 10_000;

impl Contract {
    pub fn render(&self) -> String {
        let sections = [
            ("First instruction", self.render_first_instruction()),
            ("Unit", vec![wrap_in_fence(&self.text)]),
            ("Plan context", self.render_plan_context()),
            ("Spec rows", self.spec_rows.iter().map(|rows| rows.text.clone()).collect()),
            ("Earlier deviations", self.render_deviations()),
            ("Agent rules", self.render_rules()),
            ("Guards", self.render_guards()),
        ];
        let mut text = "## Contract\n".to_owned();
        for (heading, paragraphs) in sections {
            let body =
                if paragraphs.is_empty() { "None.".to_owned() } else { paragraphs.join("\n\n") };
            text.extend(["\n### ", heading, "\n\n", &body, "\n"]);
        }
        text
    }

    fn render_first_instruction(&self) -> Vec<String> {
        let Self { unit, plan_title, branch, base_branch, .. } = self;
        let file = self.plan_file.as_ref().map(|file| format!(" (`{file}`)")).unwrap_or_default();
        let mut paragraphs = vec![format!(
            "This is {unit} of the plan \"{plan_title}\"{file}. The work is on the branch `{branch}`, which sits on \
             `{base_branch}` and began at {}. First check the plan's facts against the tree: the files, names and \
             behaviour that it describes may have changed since it was written.",
            self.base.as_short_str()
        )];
        if !self.dependencies.is_empty() {
            paragraphs.push(format!("It builds on {}.", self.dependencies.join(", ")));
        }
        if !self.bundled_units.is_empty() {
            let bundled_ids: Vec<_> = self.bundled_units.iter().map(|id| id.as_str()).collect();
            paragraphs.push(format!(
                "The tests of {0} must fail until {unit} is built, so {0} cannot land alone and is part of this \
                 work. Write those tests first and see them fail; when you finish, they must pass.",
                bundled_ids.join(" and ")
            ));
        }
        if !self.conditions.is_empty() {
            paragraphs.push(format!(
                "The plan also makes it depend on the following, which has not been verified. If one is a real \
                 prerequisite and the tree shows that it is unmet, ask before building.\n\n{}",
                format_list(self.conditions.iter().cloned())
            ));
        }
        if !self.overlaps.is_empty() {
            let overlaps = self.overlaps.iter().map(|FileOverlap { unit, title, files }| {
                format!("{unit} ({title}): `{}`", files.join("`, `"))
            });
            paragraphs.push(format!(
                "These units can run in parallel with this one, and name the same files. To avoid conflicts, \
                 keep your edits there small, and do not move or reformat code.\n\n{}",
                format_list(overlaps)
            ));
        }
        if self.text.contains("- [") {
            paragraphs.push(
                "A checked box is already done. Leave out any step that only checks boxes, moves the plan or opens \
                 a pull request."
                    .to_owned(),
            );
        }
        if !self.truncations.is_empty() {
            let truncations = self.truncations.iter().map(|truncation| match &truncation.source {
                Some(source) => format!("{}: `{source}`", truncation.section),
                None => format!("{}: the files that the unit names", truncation.section),
            });
            paragraphs.push(format!(
                "These parts were truncated, where marked. Read the rest at:\n\n{}",
                format_list(truncations)
            ));
        }
        paragraphs
    }

    fn render_plan_context(&self) -> Vec<String> {
        let excerpts = self.context.iter().map(|excerpt| match &excerpt.source {
            source if *source == self.plan_file => {
                format!("{}:\n\n{}", excerpt.kind.as_heading(), wrap_in_fence(&excerpt.text))
            }
            _ => format_excerpt(&format!("{}, from", excerpt.kind.as_heading()), excerpt),
        });
        let documents = self
            .documents
            .iter()
            .map(|document| format!("`{}`: {}", document.path, document.description));
        let documents = (!self.documents.is_empty()).then(|| {
            format!(
                "The plan refers to these documents. Read the parts that apply to the unit before you start:\n\n{}",
                format_list(documents)
            )
        });
        documents.into_iter().chain(excerpts).collect()
    }

    fn render_rules(&self) -> Vec<String> {
        let root_rules = self.rules.iter().map(|rules| format_excerpt("From", rules));
        let directory_rules = (self.directory_rules.iter())
            .map(|rules| format_excerpt("For the files in its directory, from", rules));
        root_rules.chain(directory_rules).collect()
    }

    fn render_deviations(&self) -> Vec<String> {
        if self.deviations.is_empty() {
            return Vec::new();
        }
        // The latest deviations are the most relevant to this unit, so the oldest are omitted
        // first.
        let (mut lines, mut byte_count) = (Vec::new(), 0);
        for (unit, deviation) in self.deviations.iter().rev() {
            if byte_count > MAX_DEVIATION_BYTES {
                let omitted_count = self.deviations.len() - lines.len();
                lines.push(format!(
                    "{omitted_count} earlier ones were truncated; `git log` shows what was built."
                ));
                break;
            }
            let [planned, actual, reason] =
                [&deviation.planned, &deviation.actual, &deviation.reason]
                    .map(|text| truncate_to_line(text, 600));
            let line = format!("{unit} planned: {planned}\n  Built: {actual}\n  Why: {reason}");
            byte_count += line.len();
            lines.push(line);
        }
        vec![
            "Earlier units deviated from the plan as follows. Build on the actual code.".to_owned(),
            format_list(lines.into_iter().rev()),
        ]
    }

    fn render_guards(&self) -> Vec<String> {
        let gates = self.gates.iter().map(|gate| {
            let command = gate.command.trim();
            match command.contains(['\n', '`']) {
                true => format!(
                    "The gate `{}` refuses a tree on which this fails:\n\n      {}\n",
                    gate.name,
                    command.replace('\n', "\n      ")
                ),
                false => {
                    format!("The gate `{}` refuses a tree on which `{command}` fails.", gate.name)
                }
            }
        });
        let no_gates = self
            .gates
            .is_empty()
            .then(|| "No gate is set up, so run the project's tests yourself.".to_owned());
        let waiver = if self.allows_waivers {
            " Where no spec covers it, a `Guard-Waiver` trailer refers the removal to the reviewer."
        } else {
            " Waivers are turned off."
        };
        let guard = [
            format!(
                "The test guard refuses a change that deletes a test or stops one from running, unless the same \
                 change rewords the spec that covers it.{waiver}"
            ),
            "The test guard has the reviewer judge a renamed test, a lost or loosened assertion, and test or CI \
             settings that run less."
                .to_owned(),
        ];
        vec![format_list(gates.chain(no_gates).chain(guard))]
    }
}

fn format_excerpt(intro: &str, excerpt: &Excerpt) -> String {
    format!(
        "{intro} `{}`:\n\n{}",
        excerpt.source.as_deref().unwrap_or_default(),
        wrap_in_fence(&excerpt.text)
    )
}

fn format_list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}
