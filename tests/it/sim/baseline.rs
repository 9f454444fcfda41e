//! A model of the baseline's cache and of an environment that breaks gates, and the baseline's
//! invariants.

use shipctl::config::Gate;
use shipctl::ids::StepKey;
use shipctl::model::{ChildExit, GateResult, GateStatus};
use shipctl::scheduler::{BASELINE, BaselineTarget};
use shipctl::unit::{Step, StepResult};

use super::git::{EditSet, SimulatedCommit};
use super::simulation::Simulation;

#[derive(Default)]
pub struct SimulatedBaseline {
    /// Every gate fails until the user repairs the environment.
    pub is_environment_broken: bool,
    /// The optional gate fails on every tree.
    pub is_lint_broken: bool,
    /// Each gate that has failed on a tree of the base, with that tree.
    pub failed_on_base: Vec<(EditSet, Gate)>,
    /// The trees on which all gates have passed.
    cached_trees: Vec<EditSet>,
    /// The target of each child that was started.
    targets: Vec<(StepKey, BaselineTarget)>,
    /// This runner has a target and has received no passing result.
    is_unproven: bool,
    /// The units that this runner's composer has started without a passing baseline.
    unproven_admission_count: usize,
}

pub fn is_baseline_step(key: &StepKey) -> bool {
    key.owner.unit.as_str() == BASELINE
}

impl Simulation {
    /// Reads the base, as a runner does at startup and whenever the scheduler asks.
    pub fn update_baseline_target(&mut self, is_new_runner: bool) {
        let (commit, tree) = (self.git.base_head, self.git.get_tree(self.git.base_head));
        let is_required =
            !self.config.gates.is_empty() && !self.baseline.cached_trees.contains(&tree);
        let target = is_required.then(|| BaselineTarget {
            commit: commit.to_id(),
            fingerprint: format!("{tree:x}"),
            gates: self.config.gates.clone(),
            is_exclusive: self.config.is_baseline_exclusive,
        });
        self.print_trace(format_args!("the baseline's target is {target:?}"));
        self.baseline.is_unproven = is_required;
        if is_new_runner {
            self.baseline.unproven_admission_count = 0;
        }
        self.runner.as_mut().unwrap().scheduler.set_baseline_target(target);
    }

    /// Runs `gates` on `commit`, and updates the cache.
    pub fn compute_gate_results(
        &mut self,
        gates: &[Gate],
        commit: SimulatedCommit,
        on_base: bool,
    ) -> Vec<GateResult> {
        let passes = self.git.passes_gates(commit) && !self.baseline.is_environment_broken;
        let (tree, mut results) = (self.git.get_tree(commit), Vec::new());
        for gate in gates {
            let status = if !passes || (gate.is_optional && self.baseline.is_lint_broken) {
                self.baseline.failed_on_base.extend(on_base.then(|| (tree, gate.clone())));
                GateStatus::Failed
            } else if self.rng.sample_fault(5) {
                GateStatus::Flaky
            } else {
                GateStatus::Passed
            };
            results.push(GateResult { gate: gate.clone(), status, output: String::new() });
        }
        if results.iter().any(|result| result.status == GateStatus::Failed) {
            self.baseline.cached_trees.retain(|cached| *cached != tree);
        } else if gates == self.config.gates {
            self.baseline.cached_trees.push(tree);
        }
        results
    }

    pub fn run_baseline(&mut self, key: &StepKey) -> ChildExit {
        let (_, target) = self.baseline.targets.iter().find(|(other, _)| other == key).unwrap();
        let (gates, commit) = (target.gates.clone(), SimulatedCommit::from_id(&target.commit));
        ChildExit::GatesFinished(self.compute_gate_results(&gates, commit, true))
    }

    /// Called before a new baseline child starts.
    pub fn check_baseline_start(&mut self, step: &Step) {
        let child = self.durable_ledger.orchestrator.baseline.child.as_ref();
        let child = child.filter(|child| child.step.key == step.key);
        let target = child.expect("promise 5: the baseline was not recorded first").target.clone();
        assert!(
            !self.children.running.iter().any(|other| is_baseline_step(&other.step.key)),
            "promise 3: {} is the second live baseline",
            step.key
        );
        assert!(!target.gates.is_empty(), "a baseline runs although there is nothing to run");
        self.baseline.targets.push((step.key.clone(), target));
    }

    /// Called when the runner receives the `result` of a baseline child.
    pub fn record_baseline_result(&mut self, result: &StepResult) {
        if let StepResult::Child(child_result) = result
            && let ChildExit::GatesFinished(results) = &child_result.exit
        {
            self.baseline.is_unproven &= results
                .iter()
                .any(|result| result.status == GateStatus::Failed && !result.gate.is_optional);
        }
    }

    /// Called when a composer has started a unit that the user did not name.
    pub fn check_baseline_admission(&mut self) {
        self.baseline.unproven_admission_count += usize::from(self.baseline.is_unproven);
        assert!(
            self.baseline.unproven_admission_count <= 1,
            "a second unit starts before the baseline has passed"
        );
    }

    /// Called after every step of the history.
    pub fn check_baseline_is_recorded(&self) {
        let recorded =
            self.ledger.orchestrator.baseline.child.as_ref().map(|child| &child.step.key);
        for key in self.children.running.iter().map(|child| &child.step.key) {
            assert!(
                !is_baseline_step(key) || recorded == Some(key),
                "promise 3: {key} is an orphan"
            );
        }
    }
}
