//! Converts the JSON records of format 1, which shipctl 0.1.0 wrote, to format 2.
//!
//! This works on untyped JSON, so that later changes to the Rust types do not affect it. Events
//! and contracts are not converted: their keys are documented, and stay as they are.

use anyhow::{Context, Result};
use rusqlite::Connection;
use serde_json::{Value, json};

/// Pairs of an old and a new name, for the keys or the enum variant of the value at each path. A
/// path uses the new names of earlier entries, and `*` for each element of an array.
type Renames = &'static [(&'static str, &'static [(&'static str, &'static str)])];

pub(super) fn convert_records(connection: &Connection) -> Result<()> {
    convert_column(connection, "plans", "run", |run| apply_renames(run, RUN))?;
    convert_column(connection, "plans", "summary", |plan| apply_renames(plan, PLAN_SUMMARY))?;
    convert_column(connection, "commands", "record", |command| apply_renames(command, COMMAND))?;
    convert_column(connection, "commands", "result", |result| {
        apply_renames(result, COMMAND_RESULT)
    })?;
    convert_column(connection, "orchestrators", "record", convert_orchestrator)?;
    convert_column(connection, "units", "record", convert_unit)
}

#[rustfmt::skip]
const RUN: Renames = &[
    ("source", &[("pull", "pull_request")]),
    ("options", &[("merge", "merge_actor")]),
];

#[rustfmt::skip]
const PLAN_SUMMARY: Renames = &[
    ("", &[("plan", "id"), ("slots", "units")]),
    ("units/*", &[
        ("standing", "status"), ("needs", "open_dependencies"), ("chain", "critical_path_length"),
    ]),
    ("units/*/status", &[("shelved", "deferred")]),
];

#[rustfmt::skip]
const COMMAND: Renames = &[
    ("", &[("say", "message")]),
    ("unit/1", &[("ticked", "marked_done")]),
    ("unit/1/reply", &[("by", "author")]),
    ("unit/1/reopen", &[("by", "author")]),
    ("unit/1/stop", &[("by", "author")]),
];

#[rustfmt::skip]
const COMMAND_RESULT: Renames = &[
    ("Err", &[("repeats", "duplicate_reply"), ("done", "already_done"), ("ticked", "marked_done")]),
];

#[rustfmt::skip]
const ORCHESTRATOR: Renames = &[
    ("", &[
        ("steps", "step_count"), ("due", "wake_reasons"), ("entries", "history"),
        ("created", "created_units"), ("complaint", "validation_error"),
        ("conversation", "conversation_id"), ("turns", "turn_count"), ("usd", "billed_usd"),
    ]),
    ("turn", &[
        ("explores", "explore_question"), ("woken_by", "wake_reasons"), ("saw", "observed_units"),
        ("dropped", "is_cancelled"),
    ]),
    ("created_units/*", &[("after", "predecessors")]),
];

#[rustfmt::skip]
const STEP: Renames = &[
    ("", &[("task", "kind"), ("since", "started_at")]),
    ("kind", &[("adopt", "reconcile"), ("post", "post_comment")]),
    ("kind/agent", &[("replies", "reply_count")]),
];

/// The top-level keys of a unit still have their old names here. [`convert_unit`] moves them.
#[rustfmt::skip]
const UNIT: Renames = &[
    ("seen", &[
        ("tip", "base_head"), ("base", "merge_base"), ("empty", "is_empty"),
        ("landed", "merge_evidence"), ("unresolved", "unresolved_paths"),
        ("grant", "merge_permission"), ("remote", "forge"),
    ]),
    ("seen/merge_evidence", &[("as", "commit"), ("otherwise", "equivalent_changes")]),
    ("seen/merge_permission", &[("person", "user")]),
    ("seen/forge", &[("pull", "pull_request"), ("remarks", "comments")]),
    ("seen/forge/pull_request", &[
        ("release", "is_release"), ("conflicts", "has_conflicts"), ("approvals", "approval_count"),
        ("hold", "merge_blocker"),
    ]),
    ("look", &[("due", "stale"), ("aged", "usable")]),
    ("evidence", &[
        ("gated", "gates"), ("red", "failed_gates"), ("green_on_base", "passed_on_base"),
        ("guarded", "guard"), ("pushed", "pushed_head"), ("landings", "merge_attempts"),
        ("landed_in", "landed_commit"), ("queued", "queued_head"),
    ]),
    ("evidence/gates", &[("base", "merge_base")]),
    ("evidence/guard", &[("base", "merge_base"), ("lines", "findings")]),
    ("evidence/approval", &[("lines", "guard_findings"), ("person_merges", "is_merge_requested")]),
    ("evidence/merge_attempts/*", &[("squash", "squash_commit")]),
    ("conflict", &[("touched", "is_modified")]),
    ("question", &[("about", "kind")]),
    ("question/kind", &[("authority", "user_decision")]),
    ("replies/*", &[("answers", "question"), ("heard", "is_delivered")]),
    ("proposal", &[("unchanged", "no_change_reason")]),
    ("spent", &[
        ("review_fixes", "review_fix_count"), ("other_fixes", "automated_fix_count"),
        ("renewals", "renewal_count"), ("deaths", "crash_count"), ("delays", "retry_count"),
    ]),
];

fn convert_column(
    connection: &Connection,
    table: &str,
    column: &str,
    convert_record: impl Fn(Value) -> Value,
) -> Result<()> {
    let rows: Vec<(i64, String)> = connection
        .prepare(&format!("SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL"))?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let mut update =
        connection.prepare(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"))?;
    for (row_id, text) in rows {
        let record = serde_json::from_str(&text)
            .with_context(|| format!("{table}.{column} in row {row_id} is not valid JSON"))?;
        update.execute((convert_record(record).to_string(), row_id))?;
    }
    Ok(())
}

fn convert_orchestrator(orchestrator: Value) -> Value {
    let mut orchestrator = apply_renames(orchestrator, ORCHESTRATOR);
    if let Some(state) = orchestrator.get_mut("state") {
        *state = convert_state(state, &Value::Null);
    }
    orchestrator
}

fn convert_unit(unit: Value) -> Value {
    let unit = apply_renames(unit, UNIT);
    json!({
        "name": unit["name"],
        "title": unit["title"],
        "branch": unit["branch"],
        "issue": unit["issue"],
        "is_created_by_orchestrator": unit["created"],
        "lifecycle": {
            "state": convert_state(&unit["state"], &unit),
            "pending_termination": get_non_null(&unit, "closing")
                .map(|termination| convert_termination(termination, &unit)),
            "last_wait": get_non_null(&unit, "last_wait").map(|wait| convert_wait(wait, &Value::Null)),
            "holds_merge_lock": unit["at_door"],
        },
        "snapshot": get_non_null(&unit, "seen")
            .map(|snapshot| json!({"value": snapshot, "freshness": unit["look"]})),
        "work": convert_work(&unit),
        "step_count": unit["steps"],
        "round": unit["round"],
        "evidence": unit["evidence"],
        "findings": {
            "open": unit["findings"],
            "resolved": unit["settled"],
            "id_count": unit["findings_numbered"],
        },
        "dialogue": {"question": unit["question"], "replies": unit["replies"]},
        "comments": {"outbox": unit["outbox"], "processed_ids": unit["remarks_taken"]},
        "agent": {
            "conversation_id": unit["conversation"],
            "validation_error": unit["complaint"],
            "setup_failed": unit["setup_failed"],
        },
        "change": unit["proposal"],
        "budget_usage": unit["spent"],
        "usage": unit["usage"],
        "total_time": unit["time"],
    })
}

/// Converts `state`, and moves into it the fields of `unit` that apply only in that state. `unit`
/// is null for the orchestrator's state, here and in the functions that this calls.
fn convert_state(state: &Value, unit: &Value) -> Value {
    if let Some(step) = state.get("working") {
        json!({"working": convert_step(step, unit)})
    } else if let Some(wait) = state.get("waiting") {
        json!({"waiting": convert_wait(wait, unit)})
    } else if let Some(termination) = state.get("ended") {
        json!({"terminated": convert_termination(termination, unit)})
    } else {
        state.clone()
    }
}

fn convert_step(step: &Value, unit: &Value) -> Value {
    let step = apply_renames(step.clone(), STEP);
    json!({
        "key": step["key"],
        "kind": step["kind"],
        "started_at": step["started_at"],
        "progress": {"host": unit["place"], "is_setting_up": unit["setting_up"] == true},
    })
}

fn convert_wait(wait: &Value, unit: &Value) -> Value {
    let retry_target = match get_non_null(unit, "suspended") {
        Some(step) => Some(json!({"suspended_step": convert_step(step, &Value::Null)})),
        None => get_non_null(unit, "limited").map(|role| json!({"rate_limited_role": role})),
    };
    json!({
        "reason": wait["wait"],
        "cause": wait["cause"],
        "deadline": wait["deadline"],
        "retry_target": retry_target,
    })
}

fn convert_termination(termination: &Value, unit: &Value) -> Value {
    let state = &termination["ending"];
    // Format 1 did not clear `stopped_by` when a unit was reopened, and read it only in these states.
    let requested_by = (state == "stopped" || state == "skipped").then(|| &unit["stopped_by"]);
    json!({"state": state, "cause": termination["cause"], "requested_by": requested_by})
}

/// Combines `owed`, `unkept` and `conflict`.
fn convert_work(unit: &Value) -> Value {
    let (role, has_started) = (unit["owed"]["role"].as_str(), &unit["owed"]["begun"]);
    match get_non_null(unit, "conflict") {
        // The resolution's commit is always that of the conflict.
        Some(conflict) if unit["unkept"].get("resolution").is_some() => {
            json!({"resolved": {"conflict": conflict, "needs_fix": role.is_some()}})
        }
        Some(conflict) => json!({"resolving": {"conflict": conflict, "has_started": has_started}}),
        None => json!({"no_conflict": {
            "scheduled_run": role.map(|role| json!({role: {"has_started": has_started}})),
            "unapplied_commit": unit["unkept"]["work"],
        }}),
    }
}

fn get_non_null<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get(key).filter(|value| !value.is_null())
}

fn apply_renames(mut record: Value, renames: Renames) -> Value {
    for (path, name_pairs) in renames {
        let segments: Vec<_> = path.split_terminator('/').collect();
        for (old_name, new_name) in *name_pairs {
            rename_at_path(&mut record, &segments, old_name, new_name);
        }
    }
    record
}

/// Renames a key, or a variant without data, which is a string. Does nothing if `path` is absent,
/// as it is under a null or another variant.
fn rename_at_path(value: &mut Value, path: &[&str], old_name: &str, new_name: &str) {
    match (value, path) {
        (Value::String(variant), []) if variant == old_name => new_name.clone_into(variant),
        (Value::Object(object), []) => {
            if let Some(field) = object.remove(old_name) {
                object.insert(new_name.into(), field);
            }
        }
        (Value::Object(object), [key, rest @ ..]) => {
            if let Some(field) = object.get_mut(*key) {
                rename_at_path(field, rest, old_name, new_name);
            }
        }
        (Value::Array(elements), [selector, rest @ ..]) => {
            for (index, element) in elements.iter_mut().enumerate() {
                if *selector == "*" || selector.parse() == Ok(index) {
                    rename_at_path(element, rest, old_name, new_name);
                }
            }
        }
        _ => {}
    }
}
