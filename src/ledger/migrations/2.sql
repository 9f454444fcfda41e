-- Format 2 renames tables and columns here, and the keys of JSON records in format_2.rs.
-- The JSON columns are then:
--
--   plans.run             ledger::RunRecord
--   plans.summary         scheduler::PlanSummary
--   orchestrators.record  scheduler::OrchestratorState
--   units.record          unit::Unit
--   contracts.record      contract::Contract
--   events.record         unit::UnitEvent
--   commands.record       scheduler::RunCommand
--   commands.result       Result<(), unit::RequestError>
ALTER TABLE threads RENAME TO orchestrators;
ALTER TABLE orders RENAME TO commands;
ALTER TABLE commands RENAME COLUMN answer TO result;
ALTER TABLE plans RENAME COLUMN outline TO summary;
ALTER TABLE events RENAME COLUMN at TO timestamp_ms;

-- A 0.1.0 process that opened the ledger just before the migration must not write format 1 records
-- into it. Its commits fail on the epoch, and its other writes on the names above.
UPDATE plans SET epoch = epoch + 1;
