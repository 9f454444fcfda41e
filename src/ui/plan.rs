//! The text output of `plan show` and `plan check`.

use console::style;

use super::format::quote_shell_word;
use crate::app::plan_check::PlanCheckResult;
use crate::plan::{DependencyOrigin, Diagnostic, Plan, PlanUnitStatus};
use crate::text::{pluralize, strip_control_characters};

/// Formats each unit with its dependencies and the text that they were parsed from.
pub(crate) fn format_plan(plan: &Plan) -> String {
    let status = plan.status.as_ref().map(|status| format!(", {status}")).unwrap_or_default();
    let mut text = format!("{} ({}{status})\n", style(&plan.title).bold(), plan.id);
    let width = plan.units.iter().map(|unit| unit.id.as_str().len()).max().unwrap_or(0);
    for unit in &plan.units {
        text += &format!("\n{:width$}  {}", style(&unit.id).bold(), unit.title);
        if unit.status != PlanUnitStatus::Open {
            text += &format!("  {}", style(format_args!("[{}]", unit.status)).dim());
        }
        for dependencies in unit.depends_on.chunk_by(|first, second| first.origin == second.origin)
        {
            let ids: Vec<_> =
                dependencies.iter().map(|dependency| dependency.unit.as_str()).collect();
            let origin = match &dependencies[0].origin {
                DependencyOrigin::Stated(source_text) => format!("from \"{source_text}\""),
                DependencyOrigin::Guessed(source_text) => format!("guessed from \"{source_text}\""),
                DependencyOrigin::DocumentOrder => "by document order".to_owned(),
                DependencyOrigin::Inherited(other) => format!("through {other}"),
            };
            text +=
                &format!("\n{:width$}    needs {}  {}", "", ids.join(", "), style(origin).dim());
        }
        for condition in &unit.conditions {
            let note = style("which is not a unit").dim();
            text += &format!("\n{:width$}    needs \"{condition}\"  {note}", "");
        }
    }
    text
}

/// Returns a line that points to `plan check`, or `None` if `plan` has no diagnostics.
pub(crate) fn format_check_suggestion(plan: &Plan) -> Option<String> {
    (!plan.diagnostics.is_empty()).then(|| {
        let counts = format_diagnostic_counts(&plan.diagnostics);
        format!("\n{counts}; run `shipctl plan check {}`", quote_shell_word(&plan.display_name()))
    })
}

/// Styles an error for stderr, and a warning for stdout.
pub(crate) fn format_diagnostic(file: &str, diagnostic: &Diagnostic) -> String {
    let Diagnostic { is_fatal, line, cause, hint } = diagnostic;
    let (label, hint_label) = if *is_fatal {
        (style("error:").for_stderr().red(), style("hint:").for_stderr())
    } else {
        (style("warning:").yellow(), style("hint:"))
    };
    let message = strip_control_characters(&format!("{file}:{line}: {cause}"));
    format!(
        "{} {message}\n{} {}",
        label.bold(),
        hint_label.cyan().bold(),
        strip_control_characters(hint)
    )
}

pub(crate) fn format_check_summary(result: &PlanCheckResult) -> String {
    format!(
        "{}: {}, {}",
        strip_control_characters(&result.file),
        pluralize(result.unit_count, "unit"),
        format_diagnostic_counts(&result.diagnostics)
    )
}

fn format_diagnostic_counts(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_fatal).count();
    match (errors, diagnostics.len() - errors) {
        (0, 0) => "no problems".to_owned(),
        (0, warnings) => pluralize(warnings, "warning"),
        (errors, 0) => pluralize(errors, "error"),
        (errors, warnings) => {
            format!("{}, {}", pluralize(errors, "error"), pluralize(warnings, "warning"))
        }
    }
}
