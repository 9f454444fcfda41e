//! Ledger writes, which require the plan's lock.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Transaction, TransactionBehavior};
use serde_json::to_string as json;

use super::{Ledger, RunLock, RunRecord, StoredEvent};
use crate::contract::Contract;
use crate::crash_points;
use crate::error::error_with_hint;
use crate::ids::UnitId;
use crate::scheduler::{OrchestratorState, PlanSummary};
use crate::unit::{RequestError, Unit, UnitEvent};

/// The changes that one transaction stores.
#[derive(Default)]
pub struct WriteBatch<'a> {
    /// `None` deletes the unit's record, which makes it pending again.
    pub units: Vec<(&'a UnitId, Option<&'a Unit>)>,
    pub events: Vec<(UnitId, UnitEvent)>,
    pub contracts: Vec<(UnitId, Contract)>,
    pub orchestrator: Option<&'a OrchestratorState>,
    pub plan_summary: Option<&'a PlanSummary>,
    pub command_results: Vec<(i64, Result<(), RequestError>)>,
    /// The batch must survive a power failure, because the effects that follow cannot be
    /// reconstructed from git.
    pub durable: bool,
}

impl WriteBatch<'_> {
    pub fn is_empty(&self) -> bool {
        let Self {
            units,
            events,
            contracts,
            orchestrator,
            plan_summary,
            command_results,
            durable: _,
        } = self;
        units.len() + events.len() + contracts.len() + command_results.len() == 0
            && orchestrator.is_none()
            && plan_summary.is_none()
    }
}

impl Ledger {
    /// Makes the holder of `lock` the plan's only writer.
    pub fn claim_plan(
        &self,
        lock: &mut RunLock,
        run: &RunRecord,
        plan_summary: &PlanSummary,
    ) -> Result<()> {
        let sql = "INSERT INTO plans VALUES (?1, (SELECT coalesce(max(epoch), 0) + 1 FROM plans), ?2, ?3)
                   ON CONFLICT DO UPDATE SET epoch = excluded.epoch, run = ?2, summary = ?3 RETURNING epoch";
        lock.epoch = self.run_transaction(false, |db| {
            Ok(db.query_row(sql, (run.id.as_str(), json(run)?, json(plan_summary)?), |row| {
                row.get(0)
            })?)
        })?;
        Ok(())
    }

    /// Stores `batch` atomically, and returns its events with their sequence numbers.
    pub fn commit_batch(
        &self,
        lock: &RunLock,
        batch: WriteBatch,
        timestamp: Timestamp,
    ) -> Result<Vec<StoredEvent>> {
        let plan = lock.plan().as_str();
        tracing::trace!(
            plan,
            units = batch.units.len(),
            events = batch.events.len(),
            durable = batch.durable,
            "committing to the ledger"
        );
        self.run_transaction(batch.durable, |db| {
            let epoch = db.prepare_cached("SELECT epoch FROM plans WHERE id = ?")?.query_row([plan], |row| row.get(0));
            if epoch.optional()? != Some(lock.epoch) {
                return Err(error_with_hint(format!("another runner has taken over {plan}"), "follow it with `shipctl status`"));
            }
            let execute = |sql: &str, params: &[&str]| db.prepare_cached(sql)?.execute(rusqlite::params_from_iter(params));
            for (id, unit) in batch.units {
                match unit {
                    Some(unit) => execute(
                        "INSERT INTO units VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                        &[plan, id.as_str(), &json(unit)?],
                    )?,
                    None => execute("DELETE FROM units WHERE plan = ? AND id = ?", &[plan, id.as_str()])?,
                };
            }
            for (id, contract) in batch.contracts {
                execute("INSERT INTO contracts VALUES (?, ?, ?)", &[plan, id.as_str(), &json(&contract)?])?;
            }
            if let Some(orchestrator) = batch.orchestrator {
                execute("INSERT OR REPLACE INTO orchestrators VALUES (?, ?)", &[plan, &json(orchestrator)?])?;
            }
            if let Some(plan_summary) = batch.plan_summary {
                execute("UPDATE plans SET summary = ? WHERE id = ?", &[&json(plan_summary)?, plan])?;
            }
            for (sequence, result) in batch.command_results {
                db.execute("UPDATE commands SET result = ? WHERE seq = ?", (json(&result)?, sequence))?;
            }
            let mut insert = db.prepare_cached("INSERT INTO events (plan, unit, timestamp_ms, record) VALUES (?, ?, ?, ?)")?;
            let insert_event = |(unit, event): (UnitId, UnitEvent)| {
                let sequence = insert.insert((plan, unit.as_str(), timestamp.as_millisecond(), json(&event)?))?;
                Ok(StoredEvent { sequence, timestamp, plan: lock.plan().clone(), unit, event })
            };
            batch.events.into_iter().map(insert_event).collect()
        })
    }

    /// In WAL mode a durable commit also makes every earlier one durable.
    pub(super) fn run_transaction<T>(
        &self,
        durable: bool,
        writes: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        crash_points::with_crash_points(|| {
            self.with_connection(|db| {
                db.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
                let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
                let result = writes(&transaction)?;
                transaction.commit()?;
                Ok(result)
            })
        })
    }
}
