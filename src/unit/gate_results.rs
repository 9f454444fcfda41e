//! Converts gate results to evidence or findings, after checking whether the base fails too.

use super::event::UnitEvent;
use super::evidence::GateEvidence;
use super::machine::{Machine, NextState};
use super::state::{Step, StepKind, WaitReason};
use crate::config::{Gate, Severity};
use crate::contract::FindingSource;
use crate::model::{
    BaselineReport, Diagnosis, GateResult, GateStatus, append_diagnoses, select_diagnoses,
};
use crate::text;

/// How much of a gate's output the cause of a blocked unit quotes.
const MAX_CAUSE_OUTPUT_BYTES: usize = 500;

impl Machine<'_> {
    /// Lists the gates that the head must pass: all but the optional ones that fail on the base.
    pub(super) fn list_required_gates(&self) -> Vec<Gate> {
        let excluded_by_unit = self.get_gate_evidence().map_or(&[][..], |gates| &gates.excluded);
        let mut gates = self.get_snapshot().gates.clone();
        gates
            .retain(|gate| !excluded_by_unit.contains(gate) && !self.is_excluded_by_baseline(gate));
        gates
    }

    /// Starts `gates` on the head. An optional gate that failed in the baseline of another commit
    /// or runner first runs on the merge base, because it may have been repaired since.
    pub(super) fn start_required_gates(&mut self, gates: Vec<Gate>) -> NextState {
        let merge_base = &self.get_snapshot().merge_base;
        let excluded = self.config.baseline.iter().flat_map(|report| report.iter_excluded());
        let unverified_gates: Vec<_> = excluded
            .map(|result| (merge_base.clone(), result.gate.clone()))
            .filter(|entry| {
                gates.contains(&entry.1) && !self.unit.evidence.passed_on_base.contains(entry)
            })
            .map(|(_, gate)| gate)
            .collect();
        if unverified_gates.is_empty() {
            return self.start_gates(gates, false);
        }
        self.unit.evidence.failed_gates.clear();
        self.start_gates(unverified_gates, true)
    }

    /// Returns the gate evidence if it applies to the current head.
    pub(super) fn get_gate_evidence(&self) -> Option<&GateEvidence> {
        let snapshot = self.get_snapshot();
        self.unit.evidence.gates.as_ref().filter(|gate_evidence| {
            gate_evidence.tree == snapshot.tree && gate_evidence.merge_base == snapshot.merge_base
        })
    }

    pub(super) fn handle_gate_results(
        &mut self,
        step: &Step,
        results: Vec<GateResult>,
    ) -> NextState {
        let StepKind::Gates { ref gates, on_base, .. } = step.kind else {
            return NextState::Reevaluate;
        };
        let diagnoses = &step.progress.diagnoses;
        self.emit_event(UnitEvent::Gates {
            on_base,
            results: results.clone(),
            diagnoses: diagnoses.clone(),
        });
        let merge_base = self.get_snapshot().merge_base.clone();
        let (mut failed, passed): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|result| result.status == GateStatus::Failed);
        if on_base {
            // A gate without a result counts as passed: the base has nothing to set up yet.
            let passed_gates =
                gates.iter().filter(|gate| failed.iter().all(|result| result.gate != **gate));
            self.unit
                .evidence
                .passed_on_base
                .extend(passed_gates.map(|gate| (merge_base.clone(), gate.clone())));
            return self.record_gate_failures(&failed, diagnoses);
        }
        self.unit.evidence.record_flaky_gates(&passed);
        let required_gates = self.list_required_gates();
        let mut excluded = self.get_snapshot().gates.clone();
        excluded.retain(|gate| {
            !required_gates.contains(gate) && passed.iter().all(|result| result.gate != *gate)
        });
        let gate_evidence = self.get_or_reset_gate_evidence();
        (gate_evidence.results, gate_evidence.excluded) = (passed, excluded);
        // The gates were selected before the baseline finished.
        failed.retain(|result| !self.is_excluded_by_baseline(&result.gate));
        for result in &mut failed {
            result.output =
                append_diagnoses(&result.output, select_diagnoses(diagnoses, Some(&result.gate)));
        }
        self.unit.evidence.passed_on_base.retain(|(commit, _)| *commit == merge_base);
        let baseline = self.config.get_current_baseline(&merge_base);
        let (failed_on_base, unverified_gates) = self.look_up_on_base(&failed, baseline);
        self.unit.evidence.failed_gates = failed;
        match baseline {
            Some(report) if !failed_on_base.is_empty() => {
                self.record_gate_failures(&failed_on_base, &report.diagnoses)
            }
            _ if unverified_gates.is_empty() => self.record_gate_failures(&[], &[]),
            _ => {
                self.unit.lifecycle.release_merge_lock();
                self.start_gates(unverified_gates, true)
            }
        }
    }

    fn is_excluded_by_baseline(&self, gate: &Gate) -> bool {
        let baseline = self.config.get_current_baseline(&self.get_snapshot().merge_base);
        baseline.is_some_and(|report| report.iter_excluded().any(|result| result.gate == *gate))
    }

    /// Replaces the evidence of another head with empty evidence.
    fn get_or_reset_gate_evidence(&mut self) -> &mut GateEvidence {
        let (tree, merge_base) =
            (self.get_snapshot().tree.clone(), self.get_snapshot().merge_base.clone());
        if self.get_gate_evidence().is_none() {
            self.unit.evidence.gates = None;
        }
        let empty = GateEvidence { tree, merge_base, results: Vec::new(), excluded: Vec::new() };
        self.unit.evidence.gates.get_or_insert(empty)
    }

    /// Of the `failed` gates, returns the results of those that are known to fail on the merge
    /// base, and the gates whose result there is unknown.
    fn look_up_on_base(
        &self,
        failed: &[GateResult],
        baseline: Option<&BaselineReport>,
    ) -> (Vec<GateResult>, Vec<Gate>) {
        let (mut failed_on_base, mut unverified_gates) = (Vec::new(), Vec::new());
        for GateResult { gate, .. } in failed {
            let mut baseline_results = baseline.iter().flat_map(|report| &report.results);
            let mut passed_on_base = self.unit.evidence.passed_on_base.iter();
            match baseline_results.find(|result| result.gate == *gate) {
                Some(result) if result.status == GateStatus::Failed => {
                    failed_on_base.push(result.clone())
                }
                Some(_) => {}
                None if self.get_snapshot().new_gates.contains(gate) => {}
                None if passed_on_base.any(|(_, passed_gate)| passed_gate == gate) => {}
                None => unverified_gates.push(gate.clone()),
            }
        }
        (failed_on_base, unverified_gates)
    }

    /// Converts each gate in `evidence.failed_gates` to a blocking finding, except an optional one
    /// in `failed_on_base`. Blocks the unit if a required gate fails on the base, and otherwise
    /// starts a fix round for any findings.
    fn record_gate_failures(
        &mut self,
        failed_on_base: &[GateResult],
        base_diagnoses: &[Diagnosis],
    ) -> NextState {
        let mut failed = std::mem::take(&mut self.unit.evidence.failed_gates);
        let (excluded, required): (Vec<_>, Vec<_>) =
            failed_on_base.iter().partition(|result| result.gate.is_optional);
        for GateResult { gate, .. } in excluded {
            self.emit_note(format!(
                "the detected gate `{}` fails on the base, and is left out",
                gate.name
            ));
            failed.retain(|result| result.gate != *gate);
            self.get_or_reset_gate_evidence().excluded.push(gate.clone());
        }
        // Earlier gate findings date from a time when the base also failed, and are obsolete.
        self.unit.findings.open.retain(|finding| finding.source != FindingSource::Gate);
        if failed.is_empty() {
            return NextState::Reevaluate;
        }
        self.unit.lifecycle.release_merge_lock();
        let findings: Vec<_> = failed
            .into_iter()
            .map(|GateResult { gate, output, .. }| {
                let message =
                    format!("The gate `{}` fails: {}\n\n{output}", gate.name, gate.command);
                self.create_finding(FindingSource::Gate, Severity::Blocking, message)
            })
            .collect();
        let Some(GateResult { gate, output, .. }) = required.first() else {
            self.record_automated_findings(findings);
            return NextState::Reevaluate;
        };
        self.unit.findings.open.extend(findings);
        let cause = format!(
            "the gate `{}` also fails on the base; fix the cause and resume, or reply to have it fixed in this unit\n{}",
            gate.name,
            text::take_tail(output, MAX_CAUSE_OUTPUT_BYTES)
        );
        let cause = append_diagnoses(&cause, select_diagnoses(base_diagnoses, Some(gate)));
        NextState::Wait(WaitReason::Blocked, cause)
    }
}
