//! The queue through which other processes send commands to a plan's runner.

use anyhow::Result;

use super::Ledger;
use crate::ids::PlanId;
use crate::scheduler::RunCommand;
use crate::unit::RequestError;

impl Ledger {
    /// Queues `command` for the current or next runner of `plan`, and returns its sequence number.
    pub fn enqueue_command(&self, plan: &PlanId, command: &RunCommand) -> Result<i64> {
        self.run_transaction(true, |db| {
            db.execute(
                "INSERT INTO commands (plan, record) VALUES (?, ?)",
                (plan.as_str(), serde_json::to_string(command)?),
            )?;
            Ok(db.last_insert_rowid())
        })
    }

    /// Deletes a command, unless a runner has already handled it.
    pub fn withdraw_command(&self, sequence: i64) -> Result<()> {
        self.run_transaction(true, |db| {
            Ok(db
                .execute("DELETE FROM commands WHERE seq = ? AND result IS NULL", [sequence])
                .map(drop)?)
        })
    }

    /// Returns the result of a command, or `None` if no runner has handled it yet.
    pub fn get_command_result(&self, sequence: i64) -> Result<Option<Result<(), RequestError>>> {
        Ok(self
            .query_records(
                "SELECT result FROM commands WHERE seq = ? AND result IS NOT NULL",
                [sequence],
            )?
            .pop())
    }

    /// Returns the unhandled commands of `plan`, oldest first.
    pub fn list_pending_commands(&self, plan: &PlanId) -> Result<Vec<(i64, RunCommand)>> {
        let sql = "SELECT json_array(seq, json(record)) FROM commands WHERE plan = ? AND result IS NULL ORDER BY seq";
        self.query_records(sql, [plan.as_str()])
    }
}
