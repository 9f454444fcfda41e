//! Names the causes of a failed set-up command or gate that lie in the environment.
//!
//! Refused connections are explained by the network proxy, in the command's output.

mod rules;
#[cfg(test)]
mod tests;
mod toolchains;
mod user_host;

use self::user_host::UserHost;
use super::context::RunContext;
use crate::config::ExecutorConfig;
use crate::executor::ChildJob;
use crate::logging::LogError;
use crate::model::{ChildExit, Diagnosis, GateStatus};

/// Diagnoses each failure in the `exit` of `job`. Does no work if nothing failed.
pub(super) fn diagnose_exit(
    context: &RunContext,
    job: &ChildJob,
    exit: &ChildExit,
) -> Vec<Diagnosis> {
    let failures: Vec<_> = match exit {
        // The text includes the command.
        ChildExit::SetupFailed(text) => vec![(None, "", text)],
        ChildExit::GatesFinished(results) => results
            .iter()
            .filter(|result| result.status == GateStatus::Failed)
            .map(|result| (Some(&result.gate.name), result.gate.command.as_str(), &result.output))
            .collect(),
        _ => Vec::new(),
    };
    if failures.is_empty() {
        return Vec::new();
    }
    let is_local = context.config.executor == ExecutorConfig::Local;
    let host = UserHost::new(&context.git, job, is_local);
    // If the base passes with these toolchains, they do not explain a unit's failure.
    let mismatches = (is_local && job.commit == job.base)
        .then(|| toolchains::find_mismatches(&context.git, &job.commit))
        .and_then(|mismatches| mismatches.ok_or_log("check the toolchain pins"))
        .unwrap_or_default();
    let diagnose_failure = |(gate, command, output): (Option<&String>, &str, &String)| {
        let mut causes = rules::find_causes(command, output, &host);
        if causes.is_empty() {
            let context_text = if gate.is_some() { command } else { output };
            causes = rules::select_mismatches(context_text, &mismatches);
        }
        let gate = gate.cloned();
        causes.into_iter().map(move |cause| Diagnosis { gate: gate.clone(), cause })
    };
    failures.into_iter().flat_map(diagnose_failure).collect()
}
