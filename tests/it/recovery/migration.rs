//! The migration from ledger format 1, on a fixture that holds every stored field and variant.
//!
//! A value can be lost in two places. The migration can drop it, which a comparison of the values
//! before and after detects. Or serde can ignore a key that was not renamed and default the `Option`
//! field that it belongs to, which a round trip through the Rust type detects.

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shipctl::contract::Contract;
use shipctl::git::Git;
use shipctl::ids::PlanId;
use shipctl::ledger::{Ledger, RunLock, RunRecord};
use shipctl::scheduler::{OrchestratorState, PlanSummary, RunCommand};
use shipctl::unit::{RequestError, TerminalState, UnappliedCommit, Unit, UnitEvent};

use crate::support::TestRepo;

const ALL_FIELDS_DUMP: &str = include_str!("format-1-all-fields.sql");

/// The format 1 and format 2 names of the renamed variants that have no data, and so are values.
const RENAMED_VARIANTS: [(&str, &str); 9] = [
    ("adopt", "reconcile"),
    ("post", "post_comment"),
    ("due", "stale"),
    ("aged", "usable"),
    ("otherwise", "equivalent_changes"),
    ("authority", "user_decision"),
    ("ticked", "marked_done"),
    ("repeats", "duplicate_reply"),
    ("done", "already_done"),
];

#[test]
fn migration_preserves_plans_orchestrators_and_commands() {
    let fixture = MigrationFixture::from_dump(ALL_FIELDS_DUMP);
    let record_pairs = [
        fixture.read_pairs::<RunRecord>("plans.run", "plans.run"),
        fixture.read_pairs::<PlanSummary>("plans.outline", "plans.summary"),
        fixture.read_pairs::<OrchestratorState>("threads.record", "orchestrators.record"),
        fixture.read_pairs::<RunCommand>("orders.record", "commands.record"),
        fixture.read_pairs::<Result<(), RequestError>>("orders.answer", "commands.result"),
    ];
    for (old, new) in record_pairs.concat() {
        assert_eq!(collect_values(&new), collect_values(&old), "{old}");
    }
}

#[test]
fn migration_leaves_events_and_contracts_unchanged() {
    let fixture = MigrationFixture::from_dump(ALL_FIELDS_DUMP);
    let events = fixture.read_pairs::<UnitEvent>("events.record", "events.record");
    let contracts = fixture.read_pairs::<Contract>("contracts.record", "contracts.record");
    for (old, new) in [events, contracts].concat() {
        assert_eq!(new, old);
    }
}

#[test]
fn migration_preserves_units() {
    for dump in [ALL_FIELDS_DUMP, include_str!("format-1.sql")] {
        let fixture = MigrationFixture::from_dump(dump);
        for (mut old, mut new) in fixture.read_pairs::<Unit>("units.record", "units.record") {
            let unit = serde_json::from_value::<Unit>(new.clone()).unwrap();
            assert_eq!(unit.check_invariants(), Ok(()), "{old}");
            assert_regrouped_fields_match(&unit, &old);

            // These changed shape, and were compared through the accessors above.
            for key in ["owed", "unkept", "conflict", "stopped_by"] {
                old[key].take();
            }
            for pointer in [
                "/work",
                "/lifecycle/state/terminated/requested_by",
                "/lifecycle/pending_termination/requested_by",
            ] {
                new.pointer_mut(pointer).map(Value::take);
            }
            if old["seen"].is_null() {
                assert_eq!(old["look"].take(), "due", "a missing snapshot is always stale");
            }
            assert_eq!(collect_values(&new), collect_values(&old), "{old}");
        }
    }
}

#[test]
fn migration_is_refused_while_older_runner_is_live() {
    let (repo, connection) = create_format_1_ledger(ALL_FIELDS_DUMP);
    let git = Git::discover(&repo.path).unwrap();
    // A 0.1.0 runner holds the same lock and the same pipe.
    let lock = RunLock::try_acquire(&git, &PlanId::new("plan-2")).unwrap().unwrap();
    let wakeup_pipe = lock.open_wakeup_pipe(&git).unwrap();
    repo.run_shipctl(&["status", "--all"])
        .assert_exit_code(2)
        .assert_output_contains("an older shipctl is running the plan plan-2");
    assert_eq!(read_format(&connection), 1);

    drop((lock, wakeup_pipe));
    // A process that another test is spawning can hold the pipe until its `exec`.
    crate::support::wait_until("the ledger is migrated", || Ledger::open(&git).is_ok());
    assert_eq!(read_format(&connection), 2);
}

#[test]
fn older_process_cannot_write_after_migration() {
    let (repo, old_connection) = create_format_1_ledger(ALL_FIELDS_DUMP);
    let read_epoch = || -> i64 {
        let sql = "SELECT epoch FROM plans WHERE id = 'plan-1'";
        old_connection.query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let claimed_epoch = read_epoch();
    Ledger::open(&Git::discover(&repo.path).unwrap()).unwrap();

    // 0.1.0 writes in three ways: a commit, which checks the epoch, a claim and a command.
    assert_ne!(read_epoch(), claimed_epoch);
    let claim =
        "INSERT INTO plans VALUES ('new', 99, '', '') ON CONFLICT DO UPDATE SET outline = ''";
    assert!(old_connection.execute(claim, []).is_err());
    assert!(
        old_connection.execute("INSERT INTO orders (plan, record) VALUES ('', '')", []).is_err()
    );
}

#[test]
fn failed_migration_leaves_format_1_intact() {
    let (repo, connection) = create_format_1_ledger(ALL_FIELDS_DUMP);
    connection.execute("UPDATE units SET record = '{' WHERE rowid = 9", []).unwrap();
    let threads = read_column(&connection, "threads.record");
    repo.run_shipctl(&["status", "--all"])
        .assert_exit_code(2)
        .assert_output_contains("units.record in row 9 is not valid JSON");
    assert_eq!(read_format(&connection), 1);
    assert_eq!(read_column(&connection, "threads.record"), threads);
}

/// One ledger before and after the migration.
struct MigrationFixture {
    original: Connection,
    migrated: Connection,
    _repo: TestRepo,
}

impl MigrationFixture {
    fn from_dump(dump: &str) -> Self {
        let original = Connection::open_in_memory().unwrap();
        original.execute_batch(dump).unwrap();
        let (repo, migrated) = create_format_1_ledger(dump);
        Ledger::open(&Git::discover(&repo.path).unwrap()).unwrap();
        Self { original, migrated, _repo: repo }
    }

    /// Returns each record before and after, and asserts that `T` reads every key of the latter.
    fn read_pairs<T: Serialize + DeserializeOwned>(
        &self,
        old_column: &str,
        new_column: &str,
    ) -> Vec<(Value, Value)> {
        let old_records = read_column(&self.original, old_column);
        let new_records = read_column(&self.migrated, new_column);
        assert!(!old_records.is_empty(), "the fixture has no {old_column}");
        assert_eq!(new_records.len(), old_records.len(), "{new_column}");
        for record in &new_records {
            let typed: T = serde_json::from_value(record.clone())
                .unwrap_or_else(|error| panic!("{new_column}: {error}: {record}"));
            assert_eq!(json!(typed), *record, "{new_column}");
        }
        old_records.into_iter().zip(new_records).collect()
    }
}

/// Compares the fields that moved between groups, or that could be swapped with one of the same
/// type, with their values in the format 1 record `old`.
fn assert_regrouped_fields_match(unit: &Unit, old: &Value) {
    let pending_run = unit.get_pending_agent_run();
    let termination = unit.get_pending_termination().or(unit.get_state().get_termination());
    let conflict = unit.get_conflict().map(|conflict| {
        json!({
            "onto": conflict.onto,
            "commit": conflict.commit,
            "paths": conflict.paths,
            "touched": conflict.is_modified,
        })
    });
    let unapplied_commit = unit.get_unapplied_commit().map(|commit| match commit {
        UnappliedCommit::Work(commit) => json!({"work": commit}),
        UnappliedCommit::Resolution(commit) => json!({"resolution": commit}),
    });
    let expected_fields = [
        ("/owed/role", json!(pending_run.map(|run| run.role))),
        ("/owed/begun", json!(pending_run.map(|run| run.has_started))),
        ("/unkept", json!(unapplied_commit)),
        ("/conflict", json!(conflict)),
        ("/suspended/key", json!(unit.get_suspended_step().map(|step| &step.key))),
        ("/limited", json!(unit.get_rate_limited_role())),
        ("/place", json!(unit.get_host())),
        ("/at_door", json!(unit.holds_merge_lock())),
        ("/closing/cause", json!(unit.get_pending_termination().map(|pending| &pending.cause))),
        ("/last_wait/deadline", json!(unit.get_last_wait().map(|wait| wait.deadline))),
        ("/seen/tip", json!(unit.get_snapshot().map(|snapshot| &snapshot.base_head))),
        ("/seen/base", json!(unit.get_snapshot().map(|snapshot| &snapshot.merge_base))),
        ("/evidence/pushed", json!(unit.evidence.pushed_head)),
        ("/evidence/queued", json!(unit.evidence.queued_head)),
        ("/complaint", json!(unit.get_validation_error())),
        ("/conversation", json!(unit.get_conversation_id())),
        ("/round", json!(unit.round)),
        ("/spent/deaths", json!(unit.budget_usage.crash_count)),
        ("/spent/delays", json!(unit.budget_usage.retry_count)),
    ];
    for (pointer, actual) in expected_fields {
        assert_eq!(actual, *old.pointer(pointer).unwrap_or(&Value::Null), "{pointer} of {old}");
    }
    // In other states, `stopped_by` was left over from an earlier stop and never read.
    if let Some(termination) = termination
        && matches!(termination.state, TerminalState::Stopped | TerminalState::Skipped)
    {
        assert_eq!(json!(termination.requested_by), old["stopped_by"], "{old}");
    }
}

/// Returns every scalar in `record` but `null` and `false`, sorted, with format 2 variant names.
fn collect_values(record: &Value) -> Vec<String> {
    let mut values = match record {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::Array(elements) => elements.iter().flat_map(collect_values).collect(),
        Value::Object(fields) => fields.values().flat_map(collect_values).collect(),
        scalar => match RENAMED_VARIANTS.iter().find(|(old_name, _)| scalar == old_name) {
            Some((_, new_name)) => vec![json!(new_name).to_string()],
            None => vec![scalar.to_string()],
        },
    };
    values.sort();
    values
}

fn create_format_1_ledger(dump: &str) -> (TestRepo, Connection) {
    let repo = TestRepo::new();
    repo.write_file(".git/shipctl/ledger.db", "");
    let connection = Connection::open(repo.path.join(".git/shipctl/ledger.db")).unwrap();
    connection.pragma_update(None, "journal_mode", "WAL").unwrap();
    connection.execute_batch(dump).unwrap();
    (repo, connection)
}

fn read_format(connection: &Connection) -> u32 {
    connection.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

/// Returns the non-null JSON values of `column`, which is written as `table.column`.
fn read_column(connection: &Connection, column: &str) -> Vec<Value> {
    let (table, _) = column.split_once('.').unwrap();
    let sql = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL ORDER BY rowid");
    let mut query = connection.prepare(&sql).unwrap();
    let texts = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    texts.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}
