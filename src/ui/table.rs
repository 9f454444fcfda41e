//! Units as a table, one line each.

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};

use super::format;
use super::status_category::StatusCategory;
use super::text_layout::TextLayout;
use crate::runner::PlanOverview;
use crate::scheduler::{Composer, UnitSummary};
use crate::text::truncate_to_line;
use crate::unit::{StateKind, UnitStatus};

const MAX_TITLE_COLUMNS: usize = 48;
const MIN_TITLE_COLUMNS: usize = 12;
/// The width of the common state names, so that the live view's columns do not shift.
const MIN_STATE_COLUMNS: usize = 9;

pub(crate) struct TableRow {
    pub category: StatusCategory,
    pub symbol: char,
    pub id: String,
    pub title: String,
    pub state: String,
    /// Time, tokens and cost. A column that is empty in every row is omitted.
    pub metrics: [String; 3],
    pub note: String,
}

impl TableRow {
    pub(crate) fn from_overview(
        overview: &PlanOverview,
        summary: &UnitSummary,
        status: &UnitStatus,
    ) -> Self {
        Self::from_status(status, &describe_progress(overview, summary))
    }

    /// `note` is displayed if the state has no cause.
    pub(crate) fn from_status(status: &UnitStatus, note: &str) -> Self {
        let UnitStatus { id, title, state, host, seconds, usage, .. } = status;
        let category = StatusCategory::from_state(state);
        let note = state.cause.as_deref().unwrap_or(note).trim_start();
        let note = truncate_to_line(note.lines().next().unwrap_or_default(), 200);
        Self {
            category,
            symbol: category.to_symbol(),
            id: truncate_to_line(id.as_str(), 40),
            title: truncate_to_line(title, 200),
            state: format_state(status),
            metrics: [
                (*seconds > 0.0).then(|| format!("{:>3}", format::format_duration(*seconds))),
                format::format_tokens(usage).map(|tokens| format!("{tokens} tok")),
                format::format_cost(usage),
            ]
            .map(Option::unwrap_or_default),
            note: match host.as_ref().filter(|_| state.kind == StateKind::Child) {
                Some(host) => format!("[{}] {note}", truncate_to_line(host, 60)),
                None => note,
            },
        }
    }
}

/// Returns the latest action of the unit's child, or the reason why the unit has not started.
pub(crate) fn describe_progress(overview: &PlanOverview, summary: &UnitSummary) -> String {
    let baseline = &overview.orchestrator.baseline;
    match overview.list_unmet_dependencies(summary) {
        _ if !overview.is_unstarted(summary) => {
            overview.last_actions.get(&summary.id).cloned().unwrap_or_default()
        }
        _ if !overview.is_in_run(summary) => "not named by --unit".into(),
        unmet if !unmet.is_empty() => format!("needs {}", format::format_list(unmet)),
        _ if baseline.child.is_some() || baseline.get_failure().is_some() => {
            "waits for the baseline".into()
        }
        _ if overview.run.options.composer == Composer::Orchestrator => {
            "not picked by the orchestrator".into()
        }
        _ => "ready".into(),
    }
}

/// Returns the state's name, followed by the fix round if the unit is active in one.
pub(crate) fn format_state(status: &UnitStatus) -> String {
    let name = status.state.name.as_deref().unwrap_or("pending");
    match status.round {
        round @ 1.. if StatusCategory::from_state(&status.state) == StatusCategory::Active => {
            format!("{name} r{round}")
        }
        _ => name.into(),
    }
}

pub(crate) fn format_table(layout: TextLayout, rows: &[TableRow]) -> String {
    let max_width = |cell: &dyn Fn(&TableRow) -> &String| {
        rows.iter().map(|row| measure_text_width(cell(row))).max().unwrap_or(0)
    };
    let (id_width, state_width) =
        (max_width(&|row| &row.id), max_width(&|row| &row.state).max(MIN_STATE_COLUMNS));
    let metric_widths = [0, 1, 2].map(|index| max_width(&|row| &row.metrics[index]));
    let fixed_width = id_width
        + state_width
        + 8
        + metric_widths.iter().filter(|&&width| width > 0).map(|width| width + 2).sum::<usize>();
    // The title and the note share the remaining width.
    let available_width =
        layout.width.map_or(usize::MAX, |width| width.saturating_sub(fixed_width) / 2);
    let title_width = max_width(&|row| &row.title)
        .min(available_width.clamp(MIN_TITLE_COLUMNS, MAX_TITLE_COLUMNS));

    let format_row = |row: &TableRow| {
        let pad_right =
            |text: &str, width| pad_str(text, width, Alignment::Left, None).into_owned();
        let mut cells = vec![
            pad_right(&layout.format_bold(&row.id), id_width),
            pad_right(&truncate_str(&row.title, title_width, "…"), title_width),
            pad_right(&layout.apply_style(row.category.to_style(), &row.state), state_width),
        ];
        let visible_metrics = row.metrics.iter().zip(metric_widths).filter(|&(_, width)| width > 0);
        cells.extend(visible_metrics.map(|(metric, width)| format!("{metric:>width$}")));
        let is_highlighted = row.category == StatusCategory::NeedsUser;
        cells.push(layout.apply_style(
            if is_highlighted { Style::new().yellow() } else { Style::new().dim() },
            &row.note,
        ));
        let symbol = layout.apply_style(row.category.to_style(), row.symbol);
        layout.truncate_to_width(format!("  {symbol} {}", cells.join("  ")).trim_end())
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}

/// Formats the count of each category, followed by `extra_parts`, wrapped to the layout's width.
pub(crate) fn format_totals(
    layout: TextLayout,
    categories: impl Iterator<Item = StatusCategory> + Clone,
    extra_parts: &[String],
) -> Vec<String> {
    let counts =
        StatusCategory::format_counts(categories).into_iter().map(
            |(category, text)| match category {
                StatusCategory::NeedsUser | StatusCategory::Failed => {
                    layout.apply_style(category.to_style(), text)
                }
                _ => text,
            },
        );
    let mut lines = Vec::<String>::new();
    for part in counts.chain(extra_parts.iter().cloned()) {
        let joined = lines.last().map(|line| format!("{line}{}{part}", layout.format_dim(" · ")));
        match joined
            .filter(|line| layout.width.is_none_or(|width| measure_text_width(line) <= width))
        {
            Some(joined) => {
                *lines.last_mut().expect("joined is Some only if lines has a last element") = joined
            }
            None => lines.push(format!("  {part}")),
        }
    }
    lines
}
