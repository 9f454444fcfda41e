//! A model of the runner's non-child steps, each of which is idempotent.

use shipctl::guard::{FindingKind, GuardFinding};
use shipctl::model::{PullRequestState, StepError};
use shipctl::unit::{
    BranchSnapshot, Conflict, GuardEvidence, MergeEvidence, MergePermission, StepKind, StepResult,
    UnappliedCommit, Unit,
};

use super::git::{EditKind, SimulatedCommit};
use super::simulation::{Simulation, to_unit_index};

impl Simulation {
    /// Performs a step. It may fail before or after its effect.
    pub fn perform_step(&mut self, kind: &StepKind, unit: &Unit) -> StepResult {
        if let Some(failure) = self.sample_step_error() {
            return failure;
        }
        let result = match kind {
            StepKind::Reconcile => self.reconcile_branch(unit),
            StepKind::Rebase => self.rebase_branch(unit),
            StepKind::Guard => self.run_guard(unit),
            StepKind::Push => self.push_branch(unit),
            StepKind::PostComment => self.post_comment(&unit.get_outbox()[0]),
            StepKind::Squash => {
                let snapshot = unit.get_snapshot().unwrap();
                let tree = self.git.get_tree(SimulatedCommit::from_id(&snapshot.head));
                StepResult::Squashed(
                    self.git
                        .create_commit(SimulatedCommit::from_id(&snapshot.base_head), tree)
                        .to_id(),
                )
            }
            StepKind::Land => self.merge_unit(unit),
            StepKind::Dequeue => self.dequeue_pull_request(to_unit_index(&unit.name.unit)),
            StepKind::Agent { .. } | StepKind::Gates { .. } => {
                unreachable!("a child is not a step")
            }
        };
        self.sample_step_error().unwrap_or(result)
    }

    pub fn sample_step_error(&mut self) -> Option<StepResult> {
        (self.rng.sample_fault(1) && self.rng.sample_percent(50)).then(|| {
            StepResult::Failed(match self.rng.pick_below(5) {
                0 | 1 => StepError::Blocked("the disk is full".into()),
                2 | 3 => StepError::Retryable { until: None, cause: "502".into() },
                _ => StepError::Refused("403".into()),
            })
        })
    }

    /// Reads git and the forge, and changes neither.
    pub fn take_snapshot(&self, unit: &Unit) -> BranchSnapshot {
        let (unit_index, git) = (to_unit_index(&unit.name.unit), &self.git);
        let head = git.branches[unit_index].unwrap_or(git.base_head);
        let (merge_base, change) = (
            git.find_merge_base(head, git.base_head),
            git.diff_from_merge_base(head, git.base_head),
        );
        let forge = self.build_forge_status(unit_index);
        let forge_merge_commit =
            forge.pull_request.as_ref().and_then(|pull_request| match &pull_request.state {
                PullRequestState::Merged(commit) => Some(commit),
                _ => None,
            });
        let squash_commits = unit
            .evidence
            .merge_attempts
            .iter()
            .filter_map(|attempt| attempt.squash_commit.as_ref());
        let merge_evidence = match squash_commits
            .chain(forge_merge_commit)
            .find(|commit| git.is_on_base(SimulatedCommit::from_id(commit)))
        {
            Some(commit) => Some(MergeEvidence::Commit(commit.clone())),
            None => (change != 0 && change & !git.get_tree(git.base_head) == 0)
                .then_some(MergeEvidence::EquivalentChanges),
        };
        let is_permitted = self.config.allows_automatic_merge
            && git.find_unfixed_edits(change, EditKind::ChangesSettings) == 0;
        BranchSnapshot {
            base_head: git.base_head.to_id(),
            has_branch: git.branches[unit_index].is_some(),
            head: head.to_id(),
            tree: git.get_tree_id(head),
            merge_base: merge_base.to_id(),
            is_empty: change == 0,
            merge_evidence,
            unresolved_paths: Vec::new(),
            gates: self.config.gates.clone(),
            new_gates: Vec::new(),
            merge_permission: if is_permitted {
                MergePermission::Runner
            } else {
                MergePermission::User("no grant".into())
            },
            forge,
        }
    }

    /// Returns the guard's findings. A rebase over another loosened test changes a finding's detail
    /// text.
    pub fn find_guard_findings(
        &self,
        head: SimulatedCommit,
        merge_base: SimulatedCommit,
    ) -> Vec<GuardFinding> {
        let loosened_count = self
            .git
            .find_unfixed_edits(self.git.get_tree(head), EditKind::LoosensTest)
            .count_ones();
        let found = [
            (EditKind::RemovesTest, FindingKind::TestGone),
            (EditKind::LoosensTest, FindingKind::AssertionLoosened),
        ]
        .into_iter()
        .filter(|&(edit, _)| {
            self.git.find_unfixed_edits(self.git.diff_from_merge_base(head, merge_base), edit) != 0
        });
        let build_finding = |(number, (_, kind))| GuardFinding {
            id: format!("G{number}"),
            ..GuardFinding::new(kind, "tests.rs", 1, loosened_count.to_string())
        };
        (1..).zip(found).map(build_finding).collect()
    }

    fn reconcile_branch(&mut self, unit: &Unit) -> StepResult {
        let (unit_index, mut unresolved_paths) = (to_unit_index(&unit.name.unit), Vec::new());
        match unit.get_unapplied_commit() {
            None => {}
            Some(UnappliedCommit::Work(work)) => {
                self.git.apply_work(unit_index, SimulatedCommit::from_id(work))
            }
            Some(UnappliedCommit::Resolution(resolution)) => {
                let resolution = SimulatedCommit::from_id(resolution);
                if self
                    .git
                    .find_unfixed_edits(self.git.get_tree(resolution), EditKind::ConflictMarkers)
                    == 0
                {
                    self.git.apply_work(unit_index, resolution);
                } else {
                    unresolved_paths.push("shared.rs".into());
                }
            }
        }
        let snapshot = BranchSnapshot { unresolved_paths, ..self.take_snapshot(unit) };
        self.ground_truth[unit_index].last_snapshot = Some(snapshot.clone());
        StepResult::Snapshot(snapshot.into())
    }

    fn rebase_branch(&mut self, unit: &Unit) -> StepResult {
        let (unit_index, snapshot) = (to_unit_index(&unit.name.unit), unit.get_snapshot().unwrap());
        let (head, onto) = (
            SimulatedCommit::from_id(&snapshot.head),
            SimulatedCommit::from_id(&snapshot.base_head),
        );
        let Some(tree) = self.git.merge_trees(head, onto) else {
            let combined =
                self.git.create_commit(onto, self.git.get_tree(onto) | self.git.get_tree(head));
            let commit = self.git.commit_edit(combined, EditKind::ConflictMarkers).to_id();
            let paths = vec!["shared.rs".into()];
            return StepResult::Conflicted(Conflict::new(onto.to_id(), commit, paths));
        };
        let rebased = self.git.create_deterministic_commit(onto, tree);
        if ![Some(head), Some(rebased)].contains(&self.git.branches[unit_index]) {
            return StepResult::RefMoved;
        }
        self.git.branches[unit_index] = Some(rebased);
        let approved = &mut self.ground_truth[unit_index].approved_heads;
        if let Some((_, findings)) =
            approved.iter().find(|(approved_head, _)| *approved_head == head).cloned()
        {
            approved.push((rebased, findings));
        }
        StepResult::Rebased(rebased.to_id())
    }

    fn run_guard(&mut self, unit: &Unit) -> StepResult {
        let BranchSnapshot { head, merge_base, .. } = unit.get_snapshot().unwrap();
        let findings = self.find_guard_findings(
            SimulatedCommit::from_id(head),
            SimulatedCommit::from_id(merge_base),
        );
        let (head, merge_base) = (head.clone(), merge_base.clone());
        StepResult::GuardFinished(GuardEvidence {
            head,
            merge_base,
            findings,
            waivers: Vec::new(),
            specs: Vec::new(),
        })
    }

    fn merge_unit(&mut self, unit: &Unit) -> StepResult {
        let (unit_index, snapshot) = (to_unit_index(&unit.name.unit), unit.get_snapshot().unwrap());
        let attempt = unit
            .evidence
            .merge_attempts
            .last()
            .expect("invariant 5: the merge was not recorded first");
        let head = SimulatedCommit::from_id(&attempt.head);
        if self.git.base_head != SimulatedCommit::from_id(&snapshot.base_head)
            || self.git.branches[unit_index] != Some(head)
        {
            return StepResult::RefMoved;
        }
        self.check_merge_preconditions(unit_index, head);
        let Some(squash) = &attempt.squash_commit else {
            return self.merge_pull_request(unit_index, head);
        };
        assert_eq!(
            self.git.get_tree(SimulatedCommit::from_id(squash)),
            self.git.get_tree(head),
            "invariant 2: another tree"
        );
        self.land_commit(unit_index, SimulatedCommit::from_id(squash));
        StepResult::Merged(squash.clone())
    }

    pub fn land_commit(&mut self, unit_index: usize, commit: SimulatedCommit) {
        let before = self.ground_truth[unit_index].landed_commit.replace(commit);
        assert!(
            !before.is_some_and(|commit| self.git.is_on_base(commit)),
            "invariant 5: it landed twice"
        );
        self.git.move_base(commit);
    }
}
