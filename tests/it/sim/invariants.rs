//! The invariants in `docs/recovery.md`, checked against the simulation's ground truth instead of the
//! scheduler's state.

use std::time::Duration;

use shipctl::config::Gate;
use shipctl::guard::{FindingClass, GuardFinding};
use shipctl::ids::Role;
use shipctl::model::{CheckStatus, PullRequestState};
use shipctl::plan::PlanUnitStatus;
use shipctl::scheduler::{Composer, RunResult};
use shipctl::unit::{
    BranchSnapshot, BudgetUsage, CommentBody, MergePermission, PendingComment, QuestionKind,
    StepKind, TerminalState, Unit, UnitState, WaitReason,
};

use super::baseline::is_baseline_step;
use super::children::SimulatedChild;
use super::git::{EditSet, SimulatedCommit};
use super::runner::SimulatedJob;
use super::simulation::{Simulation, to_unit_id, to_unit_index};

/// What actually happened to one unit.
#[derive(Default)]
pub struct GroundTruth {
    /// Every edit that its coding and fix children made.
    pub work_edits: EditSet,
    pub passed_gates: Vec<(EditSet, Gate)>,
    /// The heads that a reviewer approved and their clean rebases, with the guard findings that it
    /// saw.
    pub approved_heads: Vec<(SimulatedCommit, Vec<GuardFinding>)>,
    /// The snapshot from this runner's last step, if that was a reconcile step.
    pub last_snapshot: Option<BranchSnapshot>,
    pub landed_commit: Option<SimulatedCommit>,
    /// Replies that no writing child has been given.
    pub undelivered_replies: Vec<String>,
    pub is_merge_requested: bool,
    pub is_stopped_by_user: bool,
    pub is_skipped: bool,
    /// The user has resumed it, so it may start whatever the baseline's result.
    pub is_named_by_user: bool,
    /// A user has dropped a commit from its branch.
    pub is_rewound: bool,
}

/// The origin of an input to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputSource {
    User,
    Orchestrator,
    /// The answer of an orchestrator that is not this runner's composer.
    Shadow,
    Composer,
    /// A step failed.
    StepError,
    /// A step result, delivered for the second time.
    Duplicate,
    Other,
}

const MAX_WAIT: Duration = Duration::from_hours(7 * 24);

impl Simulation {
    /// Called after a unit has been stored.
    pub fn check_transition(
        &mut self,
        unit_index: usize,
        before: Option<&Unit>,
        source: InputSource,
    ) {
        assert!(source != InputSource::Shadow, "invariant 6: a shadow changed a unit");
        let Some(unit) = self.ledger.units[unit_index].clone() else {
            return assert_eq!(
                self.ground_truth[unit_index].work_edits, 0,
                "invariant 4: a unit with work was forgotten"
            );
        };

        self.reached_states.insert(unit.get_state().get_name());
        match unit.get_state() {
            UnitState::Working(_) => {}
            _ if before.is_some_and(|before| before.get_state() == unit.get_state()) => {}
            UnitState::Waiting(waiting) => {
                assert!(
                    waiting.deadline <= self.now + MAX_WAIT,
                    "invariant 3: a wait exceeds MAX_WAIT"
                );
                let blocks_other_units = unit.holds_merge_lock() && waiting.reason.needs_user();
                assert!(
                    !blocks_other_units,
                    "invariant 3: a unit holds the merge lock while it waits for the user"
                );
                let is_stopping = unit
                    .get_pending_termination()
                    .is_some_and(|termination| termination.state.is_requested());
                assert!(
                    !is_stopping || source == InputSource::StepError,
                    "invariant 3: a stop became a wait"
                );
            }
            UnitState::Terminated(termination) => {
                self.check_termination(unit_index, termination.state);
                let was_blocked = before.is_some_and(|previous| {
                    previous.get_state().get_wait_reason() == Some(WaitReason::Blocked)
                });
                let has_timed_out = was_blocked && source == InputSource::Composer;
                assert!(
                    has_timed_out
                        || !self.is_queued_after_cancellation(unit_index, termination.state),
                    "a cancelled unit is still in the merge queue"
                );
            }
        }
        assert_eq!(unit.check_invariants(), Ok(()), "a record invariant is violated");
        let Some(before) = before else {
            if source == InputSource::Composer {
                self.check_admission(unit_index);
            }
            if matches!(source, InputSource::Composer | InputSource::Orchestrator)
                && !self.ground_truth[unit_index].is_named_by_user
            {
                self.check_baseline_admission();
            }
            return;
        };
        if source != InputSource::User {
            let get_counters = |usage: &BudgetUsage| {
                (
                    usage.time,
                    usage.usd,
                    usage.review_fix_count,
                    usage.automated_fix_count,
                    usage.renewal_count,
                )
            };
            assert!(
                get_counters(&unit.budget_usage) >= get_counters(&before.budget_usage),
                "invariant 6: the budget grew"
            );
            assert!(
                !before.get_state().is_done() || unit.get_state().get_terminal_state().is_some(),
                "invariant 5: a unit that was done became active again"
            );
        }
        if source == InputSource::Orchestrator
            && before
                .get_question()
                .is_some_and(|question| question.kind == QuestionKind::UserDecision)
        {
            assert_eq!(
                unit.get_question(),
                before.get_question(),
                "invariant 6: the orchestrator answered a question reserved for the user"
            );
        }
    }

    /// Called before a step is performed.
    pub fn check_dispatch(&mut self, job: &SimulatedJob) {
        let state = job.unit.as_ref().map(|(_, unit)| unit.get_state());
        let stored = if is_baseline_step(&job.step.key) {
            self.ledger.orchestrator.baseline.child.as_ref().map(|child| &child.step)
        } else {
            state.or(self.ledger.orchestrator.state.as_ref()).and_then(UnitState::get_step)
        };
        assert!(stored == Some(&job.step), "invariant 5: {} was not recorded first", job.step.key);
        let Some((unit_index, _)) = job.unit else { return };
        assert!(
            !self.runner.as_ref().unwrap().is_interrupted
                || !job.step.kind.is_child()
                || self.children.stop_requests.contains(&job.step.key),
            "{} starts after an interrupt",
            job.step.key
        );
        let ground_truth = &mut self.ground_truth[unit_index];
        match job.step.kind {
            StepKind::Squash => {}
            StepKind::Land => assert!(
                ground_truth.undelivered_replies.is_empty(),
                "a unit merges with an undelivered reply"
            ),
            _ => ground_truth.last_snapshot = None,
        }
    }

    /// Called before a child starts.
    pub fn check_child_start(&mut self, child: &SimulatedChild) {
        if is_baseline_step(&child.step.key) {
            return self.check_baseline_start(&child.step);
        }
        let Some(unit) = &child.unit else {
            let max_turns = self.config.settings.orchestrator.max_turns;
            return assert!(
                self.ledger.orchestrator.turn_count <= max_turns,
                "the orchestrator exceeded its turn limit"
            );
        };
        let (key, ground_truth) =
            (&child.step.key, &mut self.ground_truth[to_unit_index(&unit.name.unit)]);
        let has_other_child =
            self.children.running.iter().any(|other| other.step.key.owner == key.owner);
        assert!(!has_other_child, "invariant 3: {key} is the unit's second live child");
        assert!(
            !ground_truth.is_stopped_by_user || self.children.stop_requests.contains(key),
            "invariant 6: {key} undoes the user's stop"
        );
        let head = self.git.get_tree(SimulatedCommit::from_id(&unit.get_snapshot().unwrap().head));
        assert_eq!(
            ground_truth.work_edits & !head,
            0,
            "invariant 4: {key} starts without earlier work"
        );
        match child.step.kind {
            StepKind::Agent { role: Role::Review, .. } => ground_truth.is_merge_requested = false,
            StepKind::Agent { .. } => ground_truth
                .undelivered_replies
                .retain(|text| unit.get_replies().iter().all(|reply| reply.text != *text)),
            _ => {}
        }
    }

    /// Called when the runner requests the merge of `head`.
    pub fn check_merge_preconditions(&self, unit_index: usize, head: SimulatedCommit) {
        let (ground_truth, base_head) = (&self.ground_truth[unit_index], self.git.base_head);
        let snapshot = ground_truth
            .last_snapshot
            .as_ref()
            .expect("invariant 2: no fresh snapshot preceded the merge");
        assert_eq!(
            self.git.find_merge_base(head, base_head),
            base_head,
            "invariant 2: it is not on the current base"
        );
        self.check_verified(unit_index, head, base_head, &snapshot.gates);
        assert_eq!(
            snapshot.forge.checks,
            CheckStatus::Passed,
            "invariant 2: its checks have not passed"
        );
        assert!(
            snapshot
                .forge
                .head
                .as_ref()
                .is_none_or(|checked| SimulatedCommit::from_id(checked) == head),
            "invariant 2: the checks were for another head"
        );
        assert!(
            snapshot.merge_permission == MergePermission::Runner || ground_truth.is_merge_requested,
            "invariant 6: it merges without permission"
        );
    }

    pub fn check_comment(&self, comment: &PendingComment) {
        let must_be_unique = matches!(
            comment.body,
            CommentBody::Review(_) | CommentBody::Dispositions(_) | CommentBody::Handoff
        );
        let is_duplicate = |other: &PendingComment| {
            other.key.owner == comment.key.owner && other.body == comment.body
        };
        assert!(
            !must_be_unique || !self.forge.posted_comments.iter().any(is_duplicate),
            "invariant 5: posted twice: {comment:?}"
        );
    }

    /// Called after every step of the history.
    pub fn check_single_state(&self) {
        self.check_baseline_is_recorded();
        for (unit_index, unit) in self.ledger.units.iter().enumerate() {
            let Some(unit) = unit else { continue };
            let step = unit.get_state().get_step();
            let belongs_to_unit = |child: &&SimulatedChild| {
                child.unit.as_ref().is_some_and(|child_unit| child_unit.name == unit.name)
            };
            for child in self.children.running.iter().filter(belongs_to_unit) {
                let known = step.or(unit
                    .get_suspended_step()
                    .filter(|_| unit.get_state().get_wait_reason().is_some()));
                assert!(known == Some(&child.step), "invariant 3: {} is an orphan", child.step.key);
            }
            let Some(runner) = &self.runner else { continue };
            let jobs = runner.jobs.iter().filter(
                |job| matches!(job.unit, Some((job_unit_index, _)) if job_unit_index == unit_index),
            );
            match (step, jobs.count()) {
                (Some(_), 1) | (None, 0) => {}
                (Some(_), 0) if !runner.scheduler.is_in_scope(&unit.name.unit) => {}
                (_, jobs) => {
                    panic!("invariant 3: {} has {jobs} jobs in {:?}", unit.name, unit.get_state())
                }
            }
        }
    }

    /// Called when a runner exits because no unit is active.
    pub fn check_exit(&self) {
        let runner = self.runner.as_ref().unwrap();
        assert!(runner.jobs.is_empty(), "invariant 3: the runner leaves a step behind");
        for (unit_index, stored) in self.ledger.units.iter().enumerate() {
            let known = runner.scheduler.units().get(&to_unit_id(unit_index));
            assert!(stored.as_deref() == known, "invariant 5: {known:#?} is not in the ledger");
            let is_unfinished = stored.as_ref().is_some_and(|unit| !unit.get_state().is_done());
            assert!(
                !(is_unfinished && runner.scheduler.is_in_scope(&to_unit_id(unit_index)))
                    || runner.scheduler.get_run_result() != RunResult::Done,
                "invariant 1: the run is called done too early"
            );
        }
    }

    /// Called once the user has unblocked every unit and all are done.
    pub fn check_finished(&self) {
        for (unit_index, unit) in self.ledger.units.iter().enumerate() {
            let Some(unit) = unit else { continue };
            let children = self.children.finished.iter().filter(|(key, _)| key.owner == unit.name);
            assert_eq!(
                unit.usage.output_tokens,
                children.count() as u64,
                "invariant 5: {} did not count each child once",
                unit.name
            );
            let on_base = unit.evidence.landed_commit.as_ref().map(SimulatedCommit::from_id);
            assert!(
                on_base.is_none_or(|commit| self.git.is_on_base(commit)),
                "invariant 1: U{unit_index} is gone"
            );
        }
    }

    fn check_admission(&self, unit_index: usize) {
        let composer = self.runner.as_ref().unwrap().composer;
        assert!(composer != Composer::Orchestrator, "the graph started an orchestrator's unit");
        let is_done = |unit_index: usize| {
            self.ledger.units[unit_index].as_ref().is_some_and(|unit| unit.get_state().is_done())
        };
        let is_skipped = |unit_index: usize| self.ground_truth[unit_index].is_skipped;
        let mut dependencies =
            self.plan.units[unit_index].open_dependencies.iter().map(to_unit_index);
        assert!(
            dependencies.all(|dependency| is_done(dependency) || is_skipped(dependency)),
            "it started before its dependencies were done"
        );
    }

    fn is_queued_after_cancellation(
        &self,
        unit_index: usize,
        terminal_state: TerminalState,
    ) -> bool {
        let is_marked_done = self.plan.units[unit_index].status == PlanUnitStatus::Done;
        (terminal_state == TerminalState::Stopped
            || terminal_state == TerminalState::Skipped && !is_marked_done)
            && self.forge.pull_requests[unit_index]
                .as_ref()
                .is_some_and(|pull_request| pull_request.state == PullRequestState::Queued)
    }

    fn check_termination(&self, unit_index: usize, terminal_state: TerminalState) {
        let (ground_truth, git) = (&self.ground_truth[unit_index], &self.git);
        let branch = git.branches[unit_index].map_or(0, |head| git.get_tree(head));
        assert_eq!(
            ground_truth.work_edits & !branch,
            0,
            "invariant 4: {terminal_state:?} with work off the branch"
        );
        match terminal_state {
            TerminalState::Merged => {
                assert!(ground_truth.landed_commit.is_some(), "invariant 1: nothing was merged")
            }
            TerminalState::AlreadyLanded if branch == 0 && !ground_truth.is_rewound => {
                panic!("invariant 1: it had nothing to land")
            }
            TerminalState::AlreadyLanded | TerminalState::NoChange => {
                assert_eq!(
                    ground_truth.work_edits & !git.ever_on_base,
                    0,
                    "invariant 1: the base lacks its work"
                )
            }
            TerminalState::Skipped => {
                assert!(ground_truth.is_skipped, "invariant 6: the user did not skip it")
            }
            _ => {}
        }
        if terminal_state == TerminalState::NoChange {
            let snapshot = self.ledger.units[unit_index].as_ref().unwrap().get_snapshot().unwrap();
            self.check_verified(
                unit_index,
                SimulatedCommit::from_id(&snapshot.head),
                SimulatedCommit::from_id(&snapshot.merge_base),
                &[],
            );
        }
    }

    fn check_verified(
        &self,
        unit_index: usize,
        head: SimulatedCommit,
        base: SimulatedCommit,
        gates: &[Gate],
    ) {
        let (ground_truth, tree) = (&self.ground_truth[unit_index], self.git.get_tree(head));
        for gate in gates {
            let passed = ground_truth
                .passed_gates
                .iter()
                .any(|passed| passed.0 == tree && passed.1 == *gate);
            let is_excluded = gate.is_optional
                && self.baseline.failed_on_base.contains(&(self.git.get_tree(base), gate.clone()));
            assert!(passed || is_excluded, "promise 2: {} did not pass on this tree", gate.name);
        }
        let guard_findings = self.find_guard_findings(head, base);
        assert!(
            !guard_findings.iter().any(|finding| finding.is_unexempted(FindingClass::Removed)),
            "invariant 2: a test is removed"
        );
        let covers_head = |(approved, reviewed_findings): &(SimulatedCommit, Vec<GuardFinding>)| {
            *approved == head
                && guard_findings.iter().all(|finding| reviewed_findings.contains(finding))
        };
        assert!(
            ground_truth.approved_heads.iter().any(covers_head),
            "invariant 2: no reviewer approved this"
        );
    }
}
