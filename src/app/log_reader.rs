//! Reads a plan's or a unit's events in order, interleaved with the logs of the unit's children.

use std::io;
use std::time::Duration;

use anyhow::Result;

use super::run_index::RunIndex;
use crate::agent::Activity;
use crate::executor;
use crate::ids::{PlanId, StepKey, UnitId, UnitRef};
use crate::ledger::{self, EventFilter, StoredEvent};
use crate::scheduler::ORCHESTRATOR;
use crate::unit::{StateKind, UnitEvent};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Receives the entries that a [`LogReader`] reads.
pub(crate) trait TranscriptWriter {
    fn write_event(&mut self, stored_event: &StoredEvent) -> io::Result<()>;
    fn write_activity(&mut self, step: &StepKey, activity: &Activity) -> io::Result<()>;
    /// Called when no more entries are available for now.
    fn flush(&mut self) -> io::Result<()>;
}

pub(crate) struct LogReader<'a, W> {
    index: &'a RunIndex,
    ledger_id: String,
    plan: &'a PlanId,
    /// `None` selects the events of all units, without the logs of their children.
    unit: Option<&'a UnitId>,
    writer: W,
    /// The sequence number of the last written event, or 0.
    last_sequence: i64,
    /// The latest child's step, and the byte offset up to which its log has been written.
    child: Option<(StepKey, u64)>,
}

impl<'a, W: TranscriptWriter> LogReader<'a, W> {
    pub(crate) fn new(
        index: &'a RunIndex,
        plan: &'a PlanId,
        unit: Option<&'a UnitId>,
        writer: W,
    ) -> Result<Self> {
        let ledger_id = index.ledger.read_id()?;
        Ok(Self { index, ledger_id, plan, unit, writer, last_sequence: 0, child: None })
    }

    /// Writes all entries. With `follow`, keeps polling for as long as more can appear. Returns
    /// whether there was any event.
    pub(crate) fn copy_entries(mut self, follow: bool) -> Result<bool> {
        loop {
            // Checked before reading, so that the final events are not missed.
            let should_continue = follow && self.can_produce_events()?;
            self.copy_new_events()?;
            if !should_continue {
                return Ok(self.last_sequence > 0);
            }
            std::thread::sleep(POLL_INTERVAL);
            tracing::trace!(self.last_sequence, "polling the ledger for events");
        }
    }

    fn can_produce_events(&self) -> Result<bool> {
        let name = self.unit.map(|unit| UnitRef { plan: self.plan.clone(), unit: unit.clone() });
        Ok(match name.map(|name| self.index.ledger.get_unit(&name)).transpose()?.flatten() {
            Some(unit) if unit.get_state().get_terminal_state().is_some() => false,
            // A child keeps running without its runner.
            Some(unit) if unit.to_view().kind == StateKind::Child => true,
            _ => ledger::is_runner_live(&self.index.git, self.plan),
        })
    }

    fn copy_new_events(&mut self) -> Result<()> {
        let filter = match self.unit {
            None => EventFilter::All,
            Some(unit) if unit.as_str() == ORCHESTRATOR => EventFilter::Orchestrator,
            Some(unit) => EventFilter::Unit(unit),
        };
        self.index.ledger.for_each_event(
            self.plan,
            filter,
            self.last_sequence,
            |stored_event| self.copy_event(&stored_event),
        )?;
        self.copy_child_log()?;
        Ok(self.writer.flush()?)
    }

    fn copy_event(&mut self, stored_event: &StoredEvent) -> Result<()> {
        self.copy_child_log()?;
        self.writer.write_event(stored_event)?;
        self.last_sequence = stored_event.sequence;
        match &stored_event.event {
            UnitEvent::State { state, step: Some(step), .. }
                if state.kind == StateKind::Child
                    && self.unit.is_some()
                    && self.child.as_ref().is_none_or(|(current_step, _)| current_step != step) =>
            {
                self.child = Some((step.clone(), 0));
            }
            UnitEvent::ChildEnded { .. } => self.child = None,
            _ => {}
        }
        Ok(())
    }

    fn copy_child_log(&mut self) -> Result<()> {
        let Some((step, offset)) = &mut self.child else { return Ok(()) };
        let mut write_result = Ok(());
        *offset =
            executor::read_log(&self.index.git, &self.ledger_id, step, *offset, &mut |entry| {
                if write_result.is_ok() {
                    write_result = self.writer.write_activity(step, &entry.activity);
                }
            })?;
        Ok(write_result?)
    }
}
