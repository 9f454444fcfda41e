//! The data that the report needs from a plan's events, collected in one pass.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use jiff::Timestamp;

use crate::contract::Finding;
use crate::guard::GuardFinding;
use crate::ids::{PlanId, UnitId};
use crate::ledger::{EventFilter, Ledger, StoredEvent};
use crate::model::GateStatus;
use crate::unit::{StateKind, StateView, UnitEvent};

/// How many of a unit's most recent findings, and of its guard findings, are kept.
const MAX_RECENT_ITEMS: usize = 40;

#[derive(Default)]
pub(crate) struct PlanHistory {
    pub units: HashMap<UnitId, UnitHistory>,
    /// Orchestrator decisions and explorer reports.
    pub orchestrator_events: Vec<StoredEvent>,
}

#[derive(Default)]
pub(crate) struct UnitHistory {
    /// Each stage with its start time. A stage lasts until the next one starts.
    pub stages: Vec<(Timestamp, TimelineStage)>,
    pub findings: RecentItems<Finding>,
    pub guard_findings: RecentItems<GuardFinding>,
    pub flaky_gates: Vec<String>,
    pub review_summary: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimelineStage {
    Setup,
    Coding,
    Fix,
    Gates,
    Review,
    /// shipctl's own steps.
    Git,
    /// Checks, a merge queue or a rate limit.
    Waiting,
    WaitingForUser,
    /// The unit is pending or has ended. Not drawn.
    Inactive,
}

pub(crate) struct RecentItems<T> {
    pub items: VecDeque<T>,
    pub dropped_count: usize,
}

impl PlanHistory {
    pub(crate) fn load(ledger: &Ledger, plan: &PlanId) -> Result<Self> {
        let mut history = Self::default();
        ledger.for_each_event(plan, EventFilter::ExceptChildResults, 0, |mut stored_event| {
            if let UnitEvent::Decision(decision) = &mut stored_event.event {
                decision.observed_units = Vec::new();
            }
            match stored_event.event {
                UnitEvent::Decision(_) | UnitEvent::Report { .. } => {
                    history.orchestrator_events.push(stored_event)
                }
                event => history
                    .units
                    .entry(stored_event.unit)
                    .or_default()
                    .record_event(stored_event.timestamp, event),
            }
            Ok(())
        })?;
        Ok(history)
    }
}

impl UnitHistory {
    fn record_event(&mut self, timestamp: Timestamp, event: UnitEvent) {
        match event {
            UnitEvent::State { state, .. } => {
                let stage = TimelineStage::from_state(&state);
                if self.stages.last().is_none_or(|&(_, last)| last != stage) {
                    self.stages.push((timestamp, stage));
                }
            }
            UnitEvent::ChildEnded { elapsed, setup_elapsed, .. } => {
                // The stage began when the child was queued, which may be long before it ran.
                if let Some(&(stage_start, stage)) = self.stages.last()
                    && let Ok(start) = timestamp.checked_sub(elapsed)
                {
                    let start = start.max(stage_start);
                    let end = start.checked_add(setup_elapsed).unwrap_or(start).min(timestamp);
                    self.stages.extend([(start, TimelineStage::Setup), (end, stage)]);
                }
            }
            UnitEvent::Review(review) => {
                self.review_summary = Some(review.summary);
                review.findings.into_iter().for_each(|finding| self.findings.push(finding));
            }
            UnitEvent::Findings { findings } => {
                findings.into_iter().for_each(|finding| self.findings.push(finding))
            }
            UnitEvent::Guard { findings } => {
                for finding in findings {
                    // The guard repeats a finding after each fix and rebase, so duplicates are
                    // replaced.
                    let identity = |finding: &GuardFinding| {
                        (finding.kind, finding.file.clone(), finding.test.clone())
                    };
                    self.guard_findings.items.retain(|existing| {
                        existing.file != finding.file || identity(existing) != identity(&finding)
                    });
                    self.guard_findings.push(finding);
                }
            }
            UnitEvent::Gates { results, .. } => {
                for flaky in results.into_iter().filter(|result| result.status == GateStatus::Flaky)
                {
                    if !self.flaky_gates.contains(&flaky.gate.name) {
                        self.flaky_gates.push(flaky.gate.name);
                    }
                }
            }
            _ => {}
        }
    }
}

impl TimelineStage {
    fn from_state(state: &StateView) -> Self {
        match (state.kind, state.name.as_deref().unwrap_or_default()) {
            (StateKind::Child, "gates") => Self::Gates,
            (StateKind::Child, "review") => Self::Review,
            (StateKind::Child, "fix" | "resolve") => Self::Fix,
            (StateKind::Child, _) => Self::Coding,
            (StateKind::Step, _) => Self::Git,
            (StateKind::Wait, _) if state.needs_user() => Self::WaitingForUser,
            (StateKind::Wait, _) => Self::Waiting,
            (StateKind::Pending | StateKind::Terminal, _) => Self::Inactive,
        }
    }
}

impl<T> RecentItems<T> {
    fn push(&mut self, item: T) {
        if self.items.len() == MAX_RECENT_ITEMS {
            self.items.pop_front();
            self.dropped_count += 1;
        }
        self.items.push_back(item);
    }
}

impl<T> Default for RecentItems<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), dropped_count: 0 }
    }
}
