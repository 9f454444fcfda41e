//! The `notify` hook.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use crate::ids::{PlanId, UnitId};
use crate::ledger::StoredEvent;
use crate::scheduler::Scheduler;
use crate::unit::{StateKind, StateView, UnitEvent, WaitReason};
use crate::{process, text};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// The JSON payload that the hook reads on stdin.
#[derive(Serialize)]
pub(crate) struct HookNotification {
    #[serde(rename = "at")]
    timestamp: Timestamp,
    plan: PlanId,
    unit: UnitId,
    title: String,
    state: StateView,
    pull_request_url: Option<String>,
}

impl HookNotification {
    /// Returns a notification if the event enters a terminal state, starts a wait for the user or
    /// reports a failed baseline.
    pub(crate) fn from_event(stored_event: &StoredEvent, scheduler: &Scheduler) -> Option<Self> {
        let state = match &stored_event.event {
            UnitEvent::State { state, reentered: false, .. } => state.clone(),
            UnitEvent::Baseline(report) if !report.has_passed() => StateView {
                kind: StateKind::Wait,
                name: Some(WaitReason::Blocked.as_str().into()),
                cause: Some(report.describe_failures().join("\n")),
                deadline: None,
            },
            _ => return None,
        };
        let unit = scheduler.units().get(&stored_event.unit);
        let pull_request = unit.and_then(|unit| unit.get_snapshot()?.forge.pull_request.as_ref());
        (state.needs_user() || state.kind == StateKind::Terminal).then(|| Self {
            timestamp: stored_event.timestamp,
            plan: stored_event.plan.clone(),
            unit: stored_event.unit.clone(),
            title: unit.map_or(&scheduler.plan().title, |unit| &unit.title).clone(),
            state,
            pull_request_url: pull_request.map(|pull_request| pull_request.url.clone()),
        })
    }

    /// Runs `shell_command` in `root`, with this notification on stdin.
    pub(crate) fn run_hook(&self, shell_command: &str, root: &Path) -> Result<()> {
        let mut command = Command::new("sh");
        command.args(["-c", shell_command]).current_dir(root).process_group(0);
        // With a pipe, reading would block until every background process of the hook had exited.
        let mut stderr_file = tempfile::tempfile()?;
        command.stdout(Stdio::null()).stderr(stderr_file.try_clone()?);
        let json = serde_json::to_string(self)? + "\n";
        let status =
            process::run_command(&mut command, Some(json.into()), Some(HOOK_TIMEOUT))?.status;
        tracing::debug!(%status, "the notify hook exited");
        let mut stderr = Vec::new();
        stderr_file.rewind()?;
        stderr_file.take(1000).read_to_end(&mut stderr)?;
        let stderr = text::truncate_to_line(&String::from_utf8_lossy(&stderr), 200);
        ensure!(status.success(), "{status}: {stderr}");
        Ok(())
    }
}
