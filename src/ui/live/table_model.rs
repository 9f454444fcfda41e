//! The live table's data for each unit, and the selection of the units that fit on the screen.

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::agent::Activity;
use crate::ids::{BranchName, StepKey, UnitId};
use crate::model::Usage;
use crate::plan::PlanUnitStatus;
use crate::runner::ChildActivity;
use crate::scheduler::{BASELINE, ORCHESTRATOR, Scheduler, UnitSummary};
use crate::ui::format;
use crate::ui::status_category::StatusCategory;
use crate::ui::table::{TableRow, format_table, format_totals};
use crate::ui::text_layout::TextLayout;
use crate::unit::{StateKind, StateView, Step, UnitState, UnitStatus};

const SPINNER: [char; 4] = ['◐', '◓', '◑', '◒'];
const MAX_INPUT_REQUESTS: usize = 3;
/// Terminal lines that the table leaves free for events.
const RESERVED_EVENT_LINES: usize = 3;

pub(crate) struct TableModel {
    units: IndexMap<UnitId, TableEntry>,
    orchestrator: Option<TableEntry>,
    baseline: Option<TableEntry>,
    started_at: Timestamp,
}

pub(crate) struct TableEntry {
    status: UnitStatus,
    child: Option<Step>,
    activity: ChildActivity,
}

impl TableEntry {
    pub(crate) fn from_unit(scheduler: &Scheduler, summary: &UnitSummary) -> Self {
        let state = scheduler.units().get(&summary.id).map(|unit| unit.get_state());
        Self::new(scheduler.plan().build_status(summary, scheduler.units()), state)
    }

    /// Returns `None` until the orchestrator has run a step.
    pub(crate) fn from_orchestrator(scheduler: &Scheduler) -> Option<Self> {
        let orchestrator =
            Some(scheduler.orchestrator()).filter(|orchestrator| orchestrator.step_count > 0)?;
        let state = orchestrator.state.as_ref().map_or(StateView::PENDING, UnitState::to_view);
        let status = Self::build_pseudo_status(scheduler, ORCHESTRATOR);
        Some(Self::new(
            UnitStatus { state, usage: orchestrator.usage, ..status },
            orchestrator.state.as_ref(),
        ))
    }

    /// Returns `None` unless the baseline has a child.
    pub(crate) fn from_baseline(scheduler: &Scheduler) -> Option<Self> {
        let step = &scheduler.orchestrator().baseline.child.as_ref()?.step;
        let name = if step.progress.is_setting_up { "baseline setup" } else { "baseline gates" };
        let unit_state = UnitState::Working(step.clone());
        let state = StateView { name: Some(name.into()), ..unit_state.to_view() };
        let status = UnitStatus { state, ..Self::build_pseudo_status(scheduler, BASELINE) };
        Some(Self::new(status, Some(&unit_state)))
    }

    fn build_pseudo_status(scheduler: &Scheduler, id: &str) -> UnitStatus {
        let summary = UnitSummary {
            id: UnitId::new(id),
            title: String::new(),
            branch: BranchName::new(""),
            issue: None,
            status: PlanUnitStatus::Open,
            depends_on: Vec::new(),
            open_dependencies: Vec::new(),
            critical_path_length: 0,
            digest: 0,
        };
        scheduler.plan().build_status(&summary, scheduler.units())
    }

    fn new(status: UnitStatus, state: Option<&UnitState>) -> Self {
        let child =
            state.and_then(UnitState::get_step).filter(|step| step.kind.is_child()).cloned();
        Self { status, child, activity: ChildActivity::default() }
    }

    /// Takes over the activity of `previous` if both entries refer to the same child.
    fn inherit_activity(&mut self, previous: &mut Self) {
        if self.child.as_ref().map(|step| &step.key)
            == previous.child.as_ref().map(|step| &step.key)
        {
            self.activity = std::mem::take(&mut previous.activity);
        }
    }

    fn get_category(&self) -> StatusCategory {
        StatusCategory::from_state(&self.status.state)
    }

    fn sum_usage(&self) -> Usage {
        let mut usage = self.status.usage;
        usage += self.activity.usage;
        usage
    }
}

impl TableModel {
    pub(crate) fn new() -> Self {
        Self {
            units: IndexMap::new(),
            orchestrator: None,
            baseline: None,
            started_at: Timestamp::now(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.units.is_empty() && self.orchestrator.is_none()
    }

    pub(crate) fn apply_update(
        &mut self,
        is_full_update: bool,
        entries: Vec<TableEntry>,
        mut orchestrator: Option<TableEntry>,
    ) {
        let mut previous =
            if is_full_update { std::mem::take(&mut self.units) } else { IndexMap::new() };
        for mut entry in entries {
            let id = entry.status.id.clone();
            if let Some(previous) = self.units.get_mut(&id).or(previous.get_mut(&id)) {
                entry.inherit_activity(previous);
            }
            self.units.insert(id, entry);
        }
        if let Some((current, previous)) = orchestrator.as_mut().zip(self.orchestrator.as_mut()) {
            current.inherit_activity(previous);
        }
        self.orchestrator = orchestrator;
    }

    pub(crate) fn set_baseline(&mut self, mut baseline: Option<TableEntry>) {
        if let Some((current, previous)) = baseline.as_mut().zip(self.baseline.as_mut()) {
            current.inherit_activity(previous);
        }
        self.baseline = baseline;
    }

    pub(crate) fn record_activity(&mut self, step: &StepKey, activity: &Activity) {
        let pseudo_unit = if step.owner.unit.as_str() == BASELINE {
            &mut self.baseline
        } else {
            &mut self.orchestrator
        };
        let entry = self.units.get_mut(&step.owner.unit).or(pseudo_unit.as_mut());
        if let Some(entry) = entry.filter(|candidate| {
            candidate.child.as_ref().is_some_and(|candidate| candidate.key == *step)
        }) {
            entry.activity.record_activity(activity);
        }
    }

    /// The frame starts with a blank line, so that terminal echo such as `^C` displaces only that
    /// line.
    pub(crate) fn render_frame(
        &self,
        layout: TextLayout,
        height: usize,
        request_headlines: &[String],
        now: Timestamp,
    ) -> String {
        let mut usage = Usage::default();
        self.units.values().chain(&self.orchestrator).for_each(|entry| usage += entry.sum_usage());
        let time = format::format_duration(now.duration_since(self.started_at).as_secs_f64());
        let totals: Vec<_> =
            [Some(time), format::format_cost(&usage)].into_iter().flatten().collect();

        let mut footer = Vec::new();
        for entry in self
            .baseline
            .iter()
            .chain(&self.orchestrator)
            .filter(|entry| entry.get_category() == StatusCategory::Active)
        {
            let TableRow { symbol, state, note, .. } = self.build_row(entry, now);
            let state =
                layout.apply_style(StatusCategory::Active.to_style(), format!("{symbol} {state}"));
            footer.push(format!("  {state}  {}", layout.format_dim(note)));
        }
        if !self.units.is_empty() {
            footer.extend(format_totals(
                layout,
                self.units.values().map(TableEntry::get_category),
                &totals,
            ));
        }
        let highlight = |headline: &String| {
            layout.apply_style(StatusCategory::NeedsUser.to_style(), format!("  ? {headline}"))
        };
        footer.extend(request_headlines.iter().take(MAX_INPUT_REQUESTS).map(highlight));
        footer.extend(
            (!request_headlines.is_empty())
                .then(|| layout.format_bold("    Press Enter to answer.")),
        );

        let mut visible_entries: Vec<_> = self.units.values().enumerate().collect();
        visible_entries.sort_by_key(|(_, entry)| entry.get_category());
        visible_entries.truncate(height.saturating_sub(footer.len() + 1 + RESERVED_EVENT_LINES));
        visible_entries.sort_by_key(|&(index, _)| index);
        let rows: Vec<_> =
            visible_entries.iter().map(|(_, entry)| self.build_row(entry, now)).collect();
        let table = (!rows.is_empty()).then(|| format_table(layout, &rows));
        let footer = footer.iter().map(|line| layout.truncate_to_width(line));
        std::iter::once(" ".into()).chain(table).chain(footer).collect::<Vec<_>>().join("\n")
    }

    fn build_row(&self, entry: &TableEntry, now: Timestamp) -> TableRow {
        let running_seconds =
            entry.child.as_ref().map(|step| now.duration_since(step.started_at).as_secs_f64());
        let seconds = entry.status.seconds + running_seconds.unwrap_or_default();
        let status = UnitStatus { seconds, usage: entry.sum_usage(), ..entry.status.clone() };
        let is_unfinished = |id: &&UnitId| {
            self.units
                .get(*id)
                .is_some_and(|dependency| dependency.get_category() != StatusCategory::Done)
        };
        let note = match format::format_list(status.depends_on.iter().filter(is_unfinished)) {
            dependencies if status.state.kind == StateKind::Pending && !dependencies.is_empty() => {
                format!("needs {dependencies}")
            }
            _ if status.state.kind == StateKind::Pending && self.baseline.is_some() => {
                "waits for the baseline".into()
            }
            _ => entry.activity.last_action.clone(),
        };
        let mut row = TableRow::from_status(&status, &note);
        // The token column is omitted to leave more width for the agent's latest action.
        row.metrics[1].clear();
        if running_seconds.is_some() {
            row.symbol = SPINNER[seconds as usize % SPINNER.len()];
        }
        row
    }
}
