//! The outcome of running set-up and gates on a commit of the base.

use serde::{Deserialize, Serialize};

use super::child_result::{ChildExit, GateResult, GateStatus};
use super::diagnosis::{Diagnosis, append_diagnoses, select_diagnoses};
use crate::ids::CommitId;
use crate::text;

/// How much of a failed gate's output a summary quotes.
const MAX_OUTPUT_BYTES: usize = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineReport {
    pub commit: CommitId,
    pub results: Vec<GateResult>,
    /// Why the gates did not run to completion, such as a failed set-up command.
    pub error: Option<String>,
    pub diagnoses: Vec<Diagnosis>,
}

impl BaselineReport {
    pub(crate) fn from_exit(commit: CommitId, exit: ChildExit, diagnoses: Vec<Diagnosis>) -> Self {
        let (results, error) = match exit {
            ChildExit::GatesFinished(results) => (results, None),
            ChildExit::SetupFailed(cause) => (Vec::new(), Some(format!("set-up fails: {cause}"))),
            ChildExit::TimedOut => {
                (Vec::new(), Some("set-up and gates exceed `budget.gates`".into()))
            }
            ChildExit::Crashed(cause) | ChildExit::Blocked(cause) | ChildExit::Refused(cause) => {
                (Vec::new(), Some(cause))
            }
            other => (Vec::new(), Some(format!("the child ended as {}", other.as_str()))),
        };
        Self { commit, results, error, diagnoses }
    }

    pub fn has_passed(&self) -> bool {
        self.error.is_none() && self.iter_failures().all(|result| result.gate.is_optional)
    }

    /// Iterates over the detected lints and type checks that fail, which units need not pass.
    pub(crate) fn iter_excluded(&self) -> impl Iterator<Item = &GateResult> {
        self.iter_failures().filter(|result| result.gate.is_optional)
    }

    /// Describes the error and each required gate that fails, with their diagnoses.
    pub(crate) fn describe_failures(&self) -> Vec<String> {
        let error = self.error.iter().map(|error| append_diagnoses(error, &self.diagnoses));
        let required = self.iter_failures().filter(|result| !result.gate.is_optional);
        error.chain(required.map(|result| self.describe_result(result))).collect()
    }

    /// Describes the failed gate of `result`: its command, the end of its output and its diagnoses.
    pub(crate) fn describe_result(&self, result: &GateResult) -> String {
        let GateResult { gate, output, .. } = result;
        let output = text::take_tail(output, MAX_OUTPUT_BYTES);
        append_diagnoses(
            &format!("the gate `{}` fails: {}\n{output}", gate.name, gate.command.trim_end()),
            select_diagnoses(&self.diagnoses, Some(gate)),
        )
    }

    fn iter_failures(&self) -> impl Iterator<Item = &GateResult> {
        self.results.iter().filter(|result| result.status == GateStatus::Failed)
    }
}
