//! A model of children: gates, and agents that succeed, return invalid results or crash. They
//! outlive the runner.

use std::rc::Rc;
use std::time::Duration;

use shipctl::ids::{Role, StepKey};
use shipctl::model::{ChildExit, ChildResult, GateStatus, Usage};
use shipctl::unit::{Step, StepKind, Unit};

use super::git::{EditKind, SimulatedCommit};
use super::simulation::{MAX_UNITS, Simulation, to_unit_index};

pub struct SimulatedChild {
    pub step: Step,
    /// The unit as the ledger had it when the child was started. None for an orchestrator and a
    /// baseline.
    pub unit: Option<Rc<Unit>>,
    pub delivered_replies: Vec<u32>,
}

#[derive(Default)]
pub struct ChildTable {
    pub running: Vec<SimulatedChild>,
    pub finished: Vec<(StepKey, ChildResult)>,
    /// The keys for which a stop was requested, possibly before they started.
    pub stop_requests: Vec<StepKey>,
}

impl ChildTable {
    pub fn find_result(&self, key: &StepKey) -> Option<&ChildResult> {
        let mut finished = self.finished.iter().rev();
        finished
            .find(|(finished_key, _)| {
                finished_key.sequence_number == key.sequence_number && finished_key == key
            })
            .map(|(_, result)| result)
    }

    pub fn find_running(&mut self, key: &StepKey) -> Option<&mut SimulatedChild> {
        self.running.iter_mut().find(|child| child.step.key == *key)
    }
}

impl Simulation {
    /// Starts the child, unless its key was started before.
    pub fn start_child(&mut self, step: &Step, unit: Option<Rc<Unit>>) {
        if self.children.find_running(&step.key).is_none()
            && self.children.find_result(&step.key).is_none()
        {
            let child = SimulatedChild { step: step.clone(), unit, delivered_replies: Vec::new() };
            self.check_child_start(&child);
            self.children.running.push(child);
        }
    }

    /// Finishes a running child with `forced_exit`, or else with a random exit.
    pub fn finish_child(&mut self, child_index: usize, forced_exit: Option<ChildExit>) {
        let SimulatedChild { step, unit, delivered_replies } =
            self.children.running.swap_remove(child_index);
        let is_stopped =
            self.children.stop_requests.contains(&step.key) && self.rng.sample_percent(80);
        let early_exit = forced_exit
            .or(is_stopped.then_some(ChildExit::Stopped))
            .or_else(|| self.pick_failure(&step));
        let mut head = None;
        let exit = match (&step.kind, &unit) {
            (StepKind::Agent { role, .. }, Some(unit)) if role.is_writer() => {
                let write_percent =
                    if early_exit.is_some() { 50 } else { 100 - 4 * self.rng.fault_multiplier };
                head = self
                    .rng
                    .sample_percent(write_percent)
                    .then(|| self.write_commit(*role, unit).to_id());
                early_exit.unwrap_or_else(|| self.build_work_result(unit, head.is_some()))
            }
            _ if early_exit.is_some() => early_exit.unwrap(),
            (StepKind::Gates { .. }, None) => self.run_baseline(&step.key),
            (StepKind::Gates { .. }, Some(unit)) => self.run_gates(&step.kind, unit),
            (_, Some(unit)) => self.run_review(unit),
            (StepKind::Agent { role: Role::Explore, .. }, None) => {
                ChildExit::Answered(r#"{"report": "it is so"}"#.into())
            }
            (_, None) => self.pick_orchestrator_action(),
        };
        let (StepKind::Agent { lease, .. } | StepKind::Gates { lease, .. }) = step.kind else {
            unreachable!("{step:?} is no child")
        };
        let elapsed = if exit == ChildExit::TimedOut { lease } else { Duration::from_mins(3) };
        let billed_usd = if self.rng.sample_fault(1) { 15.0 } else { 0.25 };
        let usage = Usage { output_tokens: 1, billed_usd, ..Usage::default() };
        self.print_trace(format_args!("{} ends: {exit:?}, with {head:?}", step.key));
        let result = ChildResult {
            exit,
            head,
            elapsed,
            usage,
            conversation_id: None,
            setup_elapsed: Duration::ZERO,
            omitted_files: Vec::new(),
            delivered_replies,
            network: Default::default(),
        };
        self.children.finished.push((step.key, result));
    }

    fn pick_failure(&mut self, step: &Step) -> Option<ChildExit> {
        let kind_count = if matches!(step.kind, StepKind::Gates { .. }) { 5 } else { 12 };
        self.rng.sample_fault(7).then(|| match self.rng.pick_below(kind_count) {
            0 | 1 => ChildExit::Crashed("killed".into()),
            2 => ChildExit::TimedOut,
            3 => ChildExit::SetupFailed("npm ci failed".into()),
            4 => ChildExit::Blocked("no sandbox".into()),
            5 | 6 => ChildExit::NoResult,
            7 => ChildExit::Answered("All done!".into()),
            8 => ChildExit::BudgetExceeded("its turns ran out".into()),
            9 => ChildExit::Refused("bad login".into()),
            10 => ChildExit::RateLimited { until: None },
            _ => ChildExit::RateLimited { until: Some(self.now + Duration::from_hours(5)) },
        })
    }

    fn write_commit(&mut self, role: Role, unit: &Unit) -> SimulatedCommit {
        use EditKind::*;
        let start = SimulatedCommit::from_id(match (role, unit.get_conflict()) {
            (Role::Resolve, Some(conflict)) => &conflict.commit,
            _ => &unit.get_snapshot().unwrap().head,
        });
        let head = if self.rng.sample_fault(15) {
            let kinds = [
                ChangesSettings,
                LoosensTest,
                BreaksGate,
                SemanticConflict,
                SemanticConflict,
                RemovesTest,
                FailsCheck,
            ];
            self.git.commit_edit(start, self.rng.pick_from(&kinds))
        } else if role == Role::Coding {
            self.git.commit_edit(start, self.rng.pick_from(&[Plain, SharedFile]))
        } else {
            self.git.commit_fix(start)
        };
        if role != Role::Resolve {
            self.ground_truth[to_unit_index(&unit.name.unit)].work_edits |=
                self.git.diff_from_merge_base(head, start);
        }
        head
    }

    fn build_work_result(&mut self, unit: &Unit, has_commit: bool) -> ChildExit {
        let addressed_findings =
            unit.get_open_findings().iter().skip(usize::from(self.rng.sample_fault(3)));
        let dispositions: Vec<_> = addressed_findings
            .map(|finding| format!(r#"{{"id":"{}","action":"fixed","why":""}}"#, finding.id))
            .collect();
        let extra_fields = if self.rng.sample_fault(4) {
            r#","question":"Which way?""#
        } else if !has_commit && self.rng.sample_percent(70) {
            r#","unchanged":"it is so already""#
        } else {
            ""
        };
        let dispositions = dispositions.join(",");
        ChildExit::Answered(format!(
            r#"{{"handoff":{{}},"dispositions":[{dispositions}]{extra_fields}}}"#
        ))
    }

    fn run_gates(&mut self, kind: &StepKind, unit: &Unit) -> ChildExit {
        let (StepKind::Gates { gates, on_base, .. }, Some(snapshot)) = (kind, unit.get_snapshot())
        else {
            unreachable!("gates run on a surveyed head")
        };
        let commit =
            SimulatedCommit::from_id(if *on_base { &snapshot.merge_base } else { &snapshot.head });
        let (results, tree) =
            (self.compute_gate_results(gates, commit, *on_base), self.git.get_tree(commit));
        let passed = results.iter().filter(|result| result.status != GateStatus::Failed);
        self.ground_truth[to_unit_index(&unit.name.unit)]
            .passed_gates
            .extend(passed.map(|result| (tree, result.gate.clone())));
        ChildExit::GatesFinished(results)
    }

    fn run_review(&mut self, unit: &Unit) -> ChildExit {
        let guard_findings = unit.collect_check_findings();
        let format_finding =
            |remaining_fields| format!(r#"{{"message":"no","severity":{remaining_fields}}}"#);
        let choice = if self.rng.sample_fault(12) { self.rng.pick_below(7) } else { 7 };
        let (verdict, findings, disposition, approves) = match choice {
            0 => ("request_changes", String::new(), Some("intact"), false),
            1 => ("request_changes", format_finding(r#""major""#), Some("intact"), false),
            2 => ("approve", format_finding(r#""minor""#), Some("intact"), false),
            3 => ("approve", format_finding(r#""nit","needs_person":true"#), Some("intact"), false),
            4 => ("approve", format_finding(r#""nit""#), Some("intact"), true),
            5 => ("approve", String::new(), Some("weakened"), guard_findings.is_empty()),
            6 => ("approve", String::new(), None, guard_findings.is_empty()),
            _ => ("approve", String::new(), Some("intact"), true),
        };
        let format_disposition = |id: &str| {
            Some(format!(r#"{{"id":"{id}","disposition":"{}","why":""}}"#, disposition?))
        };
        let guard = guard_findings
            .iter()
            .filter_map(|guard_finding| format_disposition(&guard_finding.id))
            .collect::<Vec<_>>()
            .join(",");

        let head = SimulatedCommit::from_id(&unit.get_snapshot().unwrap().head);
        let ground_truth = &mut self.ground_truth[to_unit_index(&unit.name.unit)];
        ground_truth.approved_heads.retain(|(approved, _)| *approved != head);
        ground_truth.approved_heads.extend(approves.then_some((head, guard_findings)));
        let summary = self.generate_unique_text();
        ChildExit::Answered(format!(
            r#"{{"verdict":"{verdict}","summary":"{summary}","findings":[{findings}],"guard":[{guard}]}}"#
        ))
    }

    /// Returns a random action on a random unit. Half of the time it is chosen from the allowed
    /// actions.
    fn pick_orchestrator_action(&mut self) -> ChildExit {
        let allowed = self
            .runner
            .as_ref()
            .map(|runner| runner.scheduler.list_allowed_actions())
            .unwrap_or_default();
        let unit_actions: Vec<_> =
            allowed.into_iter().filter(|allowed| allowed.unit.is_some()).collect();
        let (mut action, unit) = if !unit_actions.is_empty() && self.rng.sample_percent(50) {
            let allowed = self.rng.pick_from(&unit_actions);
            (allowed.action.as_str(), allowed.unit.unwrap().to_string())
        } else {
            let actions = ["start", "create", "resume", "merge", "stop", "explore", "ask", "done"];
            let unit_count = self.plan.units.len();
            let unit =
                if self.rng.sample_percent(90) { 1 + self.rng.pick_below(unit_count) } else { 9 };
            (
                if self.rng.sample_percent(30) { "resume" } else { self.rng.pick_from(&actions) },
                format!("U{unit}"),
            )
        };
        if action == "create" && self.plan.units.len() == MAX_UNITS {
            action = "approve";
        }
        let text =
            if self.rng.sample_percent(70) { self.generate_unique_text() } else { String::new() };
        let has_more_actions = self.rng.sample_percent(50);
        ChildExit::Answered(format!(
            r#"{{"act":"{action}","unit":"{unit}","title":"More","text":"{text}","why":"so","more":{has_more_actions}}}"#
        ))
    }
}
