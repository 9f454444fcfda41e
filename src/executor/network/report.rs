//! Adds a step's connections to its log and its result.

use std::collections::BTreeSet;
use std::{fs, mem};

use super::connection_log::lock_connection_log;
use super::hints;
use crate::executor::child_log::ChildLog;
use crate::logging::LogError;
use crate::model::{ChildExit, GateStatus, NetworkReport};

const MAX_REFUSALS_PER_FAILURE: usize = 5;

/// Logs each host of the step, and appends the settings that allow its refused connections to each
/// failure in `exit`.
pub(crate) fn report_connections(exit: &mut ChildExit, log: &mut ChildLog) -> NetworkReport {
    let connections = mem::take(&mut *lock_connection_log());
    if !connections.contacted.is_empty() {
        let hosts: Vec<_> = connections.contacted.iter().map(String::as_str).collect();
        log.add_note(format!("contacted {}", hosts.join(", ")));
    }
    let refusals = connections.refused.iter();
    let refusals: Vec<_> = refusals
        .map(|(destination, &reason)| hints::describe_refusal(destination, reason))
        .collect();
    refusals.iter().for_each(|refusal| log.add_note(refusal));

    for failure in list_failures(exit) {
        let mut hints: Vec<_> = refusals.iter().take(MAX_REFUSALS_PER_FAILURE).cloned().collect();
        if let Some(forwarded_ports) = &connections.forwarded_ports {
            let list_closed_ports = || &list_listening_ports() - forwarded_ports;
            hints.extend(hints::explain_direct_failures(failure, list_closed_ports));
        }
        for mut hint in hints {
            log.secrets.redact(&mut hint);
            failure.push_str(&format!("\nhint: {hint}"));
        }
    }
    let redact_host = |mut host: String| {
        log.secrets.redact(&mut host);
        host
    };
    NetworkReport {
        contacted: connections.contacted.into_iter().map(redact_host).collect(),
        refused: connections.refused.keys().map(ToString::to_string).map(redact_host).collect(),
        setup_hosts: connections.setup_hosts.into_iter().map(redact_host).collect(),
    }
}

fn list_failures(exit: &mut ChildExit) -> Vec<&mut String> {
    match exit {
        ChildExit::SetupFailed(text) | ChildExit::Crashed(text) => vec![text],
        ChildExit::GatesFinished(results) => {
            let failed = results.iter_mut().filter(|result| result.status == GateStatus::Failed);
            failed.map(|result| &mut result.output).collect()
        }
        _ => Vec::new(),
    }
}

/// Lists this machine's listening TCP ports without connecting to any.
fn list_listening_ports() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|path| fs::read_to_string(path).ok_or_log(format_args!("read {path}")));
    tables.iter().flatten().flat_map(|table| hints::parse_listening_ports(table)).collect()
}
