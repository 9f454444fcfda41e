//! The text output of `doctor`.

use console::style;

use super::event::elide_middle_lines;
use crate::app::doctor::{DoctorCheck, DoctorStatus};
use crate::text::truncate_to_line;

const MAX_LINE_CHARS: usize = 600;
const MAX_OUTPUT_LINES: usize = 20;

pub(crate) fn format_doctor_check(check: &DoctorCheck) -> String {
    let label = match check.status {
        DoctorStatus::Ok => style("ok  ").green(),
        DoctorStatus::Warn => style("warn").yellow(),
        DoctorStatus::Fail => style("fail").red().bold(),
    };
    let detail = truncate_to_line(&check.detail, MAX_LINE_CHARS);
    let mut text = format!("{label}  {:<10}  {detail}", check.name);
    let output = check.output.as_deref().map(|output| elide_middle_lines(output, MAX_OUTPUT_LINES));
    for line in output.iter().flat_map(|output| output.lines()) {
        text +=
            &format!("\n{:18}{} {}", "", style("│").dim(), truncate_to_line(line, MAX_LINE_CHARS));
    }
    for hint in check.hint.iter().flat_map(|hint| hint.lines()) {
        text += &format!(
            "\n{:18}{} {}",
            "",
            style("hint:").cyan(),
            truncate_to_line(hint, MAX_LINE_CHARS)
        );
    }
    text
}
