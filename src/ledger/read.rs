//! Ledger queries. None of them requires the plan's lock.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Ledger, RunRecord};
use crate::contract::Contract;
use crate::ids::{PlanId, UnitId, UnitRef};
use crate::scheduler::{ORCHESTRATOR, OrchestratorState, PlanSummary};
use crate::unit::{Unit, UnitEvent, Units};

/// An event with its position in the ledger. Each line of `run --json` is one of these.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StoredEvent {
    #[serde(rename = "seq")]
    pub sequence: i64,
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    pub plan: PlanId,
    pub unit: UnitId,
    #[serde(flatten)]
    pub event: UnitEvent,
}

/// Selects a subset of a plan's events.
#[derive(Clone, Copy)]
pub enum EventFilter<'a> {
    All,
    /// Omits `Work` events and `ChildEnded` events without set-up, which the unit records summarize.
    ExceptChildResults,
    Unit(&'a UnitId),
    /// The orchestrator's own events, and its decisions about units.
    Orchestrator,
}

impl Ledger {
    /// Returns a random id that is constant for the lifetime of this ledger.
    pub fn read_id(&self) -> Result<String> {
        self.with_connection(
            |db| Ok(db.query_row("SELECT id FROM identity", [], |row| row.get(0))?),
        )
    }

    /// Every plan that has been run, the latest first.
    pub fn list_runs(&self) -> Result<Vec<RunRecord>> {
        self.query_records("SELECT run FROM plans ORDER BY epoch DESC", [])
    }

    pub fn get_run(&self, plan: &PlanId) -> Result<Option<RunRecord>> {
        Ok(self.query_records("SELECT run FROM plans WHERE id = ?", [plan.as_str()])?.pop())
    }

    pub fn get_plan_summary(&self, plan: &PlanId) -> Result<Option<PlanSummary>> {
        Ok(self.query_records("SELECT summary FROM plans WHERE id = ?", [plan.as_str()])?.pop())
    }

    pub fn get_orchestrator_state(&self, plan: &PlanId) -> Result<OrchestratorState> {
        Ok(self
            .query_records("SELECT record FROM orchestrators WHERE plan = ?", [plan.as_str()])?
            .pop()
            .unwrap_or_default())
    }

    pub fn load_units(&self, plan: &PlanId) -> Result<Units> {
        let sql = "SELECT record FROM units WHERE plan = ?";
        self.query_and_collect(sql, [plan.as_str()], |unit: Unit| (unit.name.unit.clone(), unit))
    }

    pub fn has_units(&self, plan: &PlanId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM units WHERE plan = ?)";
        self.with_connection(|db| Ok(db.query_row(sql, [plan.as_str()], |row| row.get(0))?))
    }

    pub fn get_unit(&self, name: &UnitRef) -> Result<Option<Unit>> {
        Ok(self
            .query_records(
                "SELECT record FROM units WHERE plan = ? AND id = ?",
                to_key_params(name),
            )?
            .pop())
    }

    pub fn get_contract(&self, name: &UnitRef) -> Result<Option<Contract>> {
        Ok(self
            .query_records(
                "SELECT record FROM contracts WHERE plan = ? AND unit = ?",
                to_key_params(name),
            )?
            .pop())
    }

    /// Returns a unit's events after `after_sequence`, oldest first.
    pub fn list_events(&self, name: &UnitRef, after_sequence: i64) -> Result<Vec<StoredEvent>> {
        let mut events = Vec::new();
        self.for_each_event(
            &name.plan,
            EventFilter::Unit(&name.unit),
            after_sequence,
            |stored_event| {
                events.push(stored_event);
                Ok(())
            },
        )?;
        Ok(events)
    }

    /// Calls `callback` for each matching event after `after_sequence`, oldest first, without
    /// buffering them.
    pub fn for_each_event(
        &self,
        plan: &PlanId,
        filter: EventFilter,
        after_sequence: i64,
        mut callback: impl FnMut(StoredEvent) -> Result<()>,
    ) -> Result<()> {
        // With `+`, SQLite reads the table in order instead of sorting what the index finds.
        let (condition, unit) = match filter {
            EventFilter::Unit(unit) => ("plan = ?1 AND unit = ?2", unit.as_str()),
            EventFilter::Orchestrator => (
                r#"+plan = ?1 AND (+unit = ?2 OR record GLOB '{"event":"decision"*')"#,
                ORCHESTRATOR,
            ),
            EventFilter::All => ("+plan = ?1", ""),
            EventFilter::ExceptChildResults => (
                r#"+plan = ?1 AND (record NOT GLOB '{"event":"child_ended"*' OR record GLOB '*"setup_elapsed"*')
                              AND record NOT GLOB '{"event":"work"*'"#,
                "",
            ),
        };
        let sql = format!(
            "SELECT seq, timestamp_ms, unit, record FROM events WHERE {condition} AND seq > ?3 ORDER BY seq"
        );
        self.with_connection(|db| {
            let mut query = db.prepare_cached(&sql)?;
            let mut rows = query.query((plan.as_str(), unit, after_sequence))?;
            while let Some(row) = rows.next()? {
                let callback_result = callback(StoredEvent {
                    sequence: row.get(0)?,
                    timestamp: Timestamp::from_millisecond(row.get(1)?)?,
                    plan: plan.clone(),
                    unit: UnitId::new(row.get_ref(2)?.as_str()?),
                    event: serde_json::from_str(row.get_ref(3)?.as_str()?)?,
                });
                // An error from `callback` must not be reported as a ledger error.
                if callback_result.is_err() {
                    return Ok(callback_result);
                }
            }
            Ok(Ok(()))
        })?
    }

    /// Runs `sql`, and deserializes the JSON in the first column of each row.
    pub(super) fn query_records<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>> {
        self.query_and_collect(sql, params, |record| record)
    }

    fn query_and_collect<T: DeserializeOwned, Item, Collection: FromIterator<Item>>(
        &self,
        sql: &str,
        params: impl Params,
        map_record: impl Fn(T) -> Item,
    ) -> Result<Collection> {
        self.with_connection(|db| {
            let mut query = db.prepare_cached(sql)?;
            let parse_row =
                |row: &Row| Ok(map_record(serde_json::from_str(row.get_ref(0)?.as_str()?)?));
            query.query_and_then(params, parse_row)?.collect()
        })
    }
}

pub(super) fn to_key_params(name: &UnitRef) -> [&str; 2] {
    [name.plan.as_str(), name.unit.as_str()]
}
