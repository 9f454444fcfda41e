//! The text output of `specs`.

use crate::config::CONFIG_FILE_NAME;
use crate::guard::{SpecCoverage, SpecProblem};
use crate::text::truncate_to_line;

const MAX_LINE_CHARS: usize = 1000;

pub(crate) fn format_spec_problems(spec_count: usize, problems: &[SpecProblem]) -> String {
    let lines = problems.iter().map(|SpecProblem { spec, line, message }| {
        truncate_to_line(&format!("{spec}:{line}: {message}"), MAX_LINE_CHARS)
    });
    let summary = match (spec_count, problems.len()) {
        (0, _) => {
            format!("no specs were found; `guard.specs` in {CONFIG_FILE_NAME} sets their paths")
        }
        (_, 0) => format!("specs: {spec_count}; every path and proof exists"),
        (_, count) => format!(
            "specs: {spec_count}; problems: {count}; restore what is gone, or correct the spec"
        ),
    };
    lines.chain([summary]).collect::<Vec<_>>().join("\n")
}

pub(crate) fn format_spec_coverage(SpecCoverage { specs, uncovered }: &SpecCoverage) -> String {
    let format_path = |path: &String| format!("  {}", truncate_to_line(path, MAX_LINE_CHARS));
    let mut lines = Vec::new();
    for spec in specs {
        let state = if spec.edited { "edited" } else { "not edited" };
        lines.push(format!("{} ({state})", truncate_to_line(&spec.path, MAX_LINE_CHARS)));
        lines.extend(spec.files.iter().map(format_path));
    }
    if specs.is_empty() {
        lines.push("The change touches no spec.".into());
    }
    if !uncovered.is_empty() {
        lines.push("No spec covers:".into());
        lines.extend(uncovered.iter().map(format_path));
    }
    lines.join("\n")
}
