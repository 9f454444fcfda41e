//! A unit whose non-child steps succeed automatically, so that tests specify only child results and
//! requests.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::Gate;
use crate::guard::GuardFinding;
use crate::ids::{BranchName, CommitId, PlanId, TreeId, UnitId, UnitRef};
use crate::model::{
    CheckStatus, ChildExit, ChildResult, ForgeStatus, GateResult, GateStatus, PullRequest,
    PullRequestState, Usage,
};
use crate::unit::*;

pub(crate) const USER: Author = Author::User;

pub(crate) struct UnitFixture {
    pub unit: Unit,
    pub config: MachineConfig,
    pub now: Timestamp,
    pub repository: FakeRepository,
    /// The fixture does not finish steps of this kind, so that the test can.
    pub manual_step_kind: Option<StepKind>,
    /// The effects of the last input.
    pub effects: Vec<Effect>,
    state_history: Vec<&'static str>,
}

/// The simulated state of git, the guard and the forge.
pub(crate) struct FakeRepository {
    pub snapshot: BranchSnapshot,
    pub guard_findings: Vec<GuardFinding>,
    pub has_conflicts: bool,
}

impl UnitFixture {
    /// Creates a unit with a running coding child.
    pub(crate) fn start_coding() -> Self {
        Self::with_setup(|_| {})
    }

    pub(crate) fn with_setup(setup: impl FnOnce(&mut Self)) -> Self {
        let name = UnitRef { plan: PlanId::new("plan"), unit: UnitId::new("U1") };
        let now = Timestamp::UNIX_EPOCH;
        let unit = Unit::new(name, "First".into(), BranchName::new("u1"), None, now);
        let (config, repository) = (MachineConfig::default(), FakeRepository::default());
        let mut fixture = Self {
            unit,
            config,
            now,
            repository,
            manual_step_kind: None,
            effects: vec![],
            state_history: vec![],
        };
        setup(&mut fixture);
        fixture.apply_input(MachineInput::Resumed);
        fixture
    }

    /// Finishes coding and the gates, so that the reviewer is running.
    pub(crate) fn advance_to_review(mut self) -> Self {
        self.finish_work("a", json!({}));
        self.finish_gates(GateStatus::Passed);
        assert_eq!(self.get_state_name(), "review");
        self.state_history.clear();
        self
    }

    pub(crate) fn get_state_name(&self) -> &'static str {
        self.unit.get_state().get_name()
    }

    pub(crate) fn get_step(&self) -> Step {
        self.unit.get_state().get_step().expect("the unit has no current step").clone()
    }

    /// Returns the states entered since the last call.
    pub(crate) fn take_state_history(&mut self) -> String {
        std::mem::take(&mut self.state_history).join(" ")
    }

    pub(crate) fn apply_input(&mut self, input: MachineInput) {
        self.try_apply_input(input).unwrap();
    }

    pub(crate) fn send_request(&mut self, request: UnitRequest) -> Result<(), RequestError> {
        self.try_apply_input(MachineInput::Request(request))
    }

    pub(crate) fn send_reply(&mut self, text: &str) -> Result<(), RequestError> {
        self.send_request(UnitRequest::Reply { author: USER, text: text.into() })
    }

    pub(crate) fn finish_step(&mut self, result: StepResult) {
        self.apply_input(MachineInput::StepFinished(self.get_step().key, Box::new(result)));
    }

    pub(crate) fn finish_child(&mut self, exit: ChildExit, head: Option<&str>) {
        self.finish_step(StepResult::Child(build_child_result(exit, head)));
    }

    /// Finishes the writing child with commit `head`, every finding marked fixed, and `fields` in
    /// its result.
    pub(crate) fn finish_work(&mut self, head: &str, mut fields: Value) {
        let build_disposition = |id: &str| json!({"id": id, "action": "fixed", "why": ""});
        fields["dispositions"] =
            self.unit.findings.open.iter().map(|finding| build_disposition(&finding.id)).collect();
        fields["handoff"] = json!({});
        self.finish_child(
            ChildExit::Answered(fields.to_string()),
            Some(head).filter(|head| !head.is_empty()),
        );
    }

    pub(crate) fn finish_gates(&mut self, status: GateStatus) {
        self.finish_child(build_gate_exit(status), None);
    }

    /// Finishes the reviewer with an approval and `findings`.
    pub(crate) fn finish_review(&mut self, findings: Value) {
        self.finish_child(build_approval(findings), None);
    }

    pub(crate) fn advance_time(&mut self, duration: Duration) {
        self.now += duration;
        self.apply_input(MachineInput::DeadlineCheck);
    }

    pub(crate) fn poll_snapshot(&mut self) {
        self.apply_input(MachineInput::Polled(Box::new(self.repository.snapshot.clone())));
    }

    fn try_apply_input(&mut self, input: MachineInput) -> Result<(), RequestError> {
        let transition = apply_input(&mut self.unit, input, &self.config, self.now)?;
        assert_eq!(self.unit.check_invariants(), Ok(()));
        if transition.events.iter().any(|event| matches!(event, UnitEvent::State { .. })) {
            self.state_history.push(self.get_state_name());
        }
        self.effects = transition.effects;
        let is_paused = self.unit.get_state().get_step().map(|get_step| &get_step.kind)
            == self.manual_step_kind.as_ref();
        if !is_paused && let Some(result) = self.repository.perform_step(&self.unit) {
            self.finish_step(result);
        }
        Ok(())
    }
}

impl FakeRepository {
    pub(crate) fn move_branch(&mut self, head: &str) {
        let snapshot = &mut self.snapshot;
        (snapshot.head, snapshot.tree) = (CommitId::new(head), TreeId::new(head));
        (snapshot.has_branch, snapshot.is_empty) = (true, false);
    }

    pub(crate) fn move_base(&mut self, base_head: &str) {
        self.snapshot.base_head = CommitId::new(base_head);
    }

    /// Returns the result of the unit's current step, or `None` if that is a child.
    pub(crate) fn perform_step(&mut self, unit: &Unit) -> Option<StepResult> {
        let BranchSnapshot { head, merge_base, base_head, .. } = self.snapshot.clone();
        Some(match unit.get_state().get_step()?.kind {
            StepKind::Agent { .. } | StepKind::Gates { .. } => return None,
            StepKind::Reconcile => {
                match unit.get_unapplied_commit() {
                    Some(UnappliedCommit::Work(commit)) => self.move_branch(commit.as_str()),
                    Some(UnappliedCommit::Resolution(commit))
                        if self.snapshot.unresolved_paths.is_empty() =>
                    {
                        self.move_branch(commit.as_str());
                        self.snapshot.merge_base = base_head;
                    }
                    _ => {}
                }
                StepResult::Snapshot(Box::new(self.snapshot.clone()))
            }
            StepKind::Rebase if self.has_conflicts => {
                let (commit, paths) = (CommitId::new("markers"), vec!["lib.rs".into()]);
                StepResult::Conflicted(Conflict::new(base_head, commit, paths))
            }
            StepKind::Rebase => {
                self.move_branch(&format!("{head} on {base_head}"));
                self.snapshot.merge_base = base_head;
                StepResult::Rebased(self.snapshot.head.clone())
            }
            StepKind::Guard => {
                let guard_findings = self.guard_findings.clone();
                StepResult::GuardFinished(GuardEvidence {
                    head,
                    merge_base,
                    findings: guard_findings,
                    waivers: vec![],
                    specs: vec![],
                })
            }
            StepKind::Push => {
                let state = PullRequestState::Open;
                let pull_request = PullRequest {
                    number: 7,
                    url: "".into(),
                    state,
                    is_release: false,
                    approval_count: 0,
                    merge_blocker: None,
                    has_conflicts: false,
                };
                let (head, checks) = (Some(head), CheckStatus::Pending("ci".into()));
                self.snapshot.forge = ForgeStatus {
                    head,
                    pull_request: Some(pull_request.clone()),
                    checks,
                    comments: vec![],
                };
                StepResult::Pushed(pull_request)
            }
            StepKind::PostComment => StepResult::Posted,
            StepKind::Dequeue => StepResult::Dequeued,
            StepKind::Squash => StepResult::Squashed(CommitId::new("squash")),
            StepKind::Land => StepResult::Merged(CommitId::new("squash")),
        })
    }
}

impl Default for FakeRepository {
    fn default() -> Self {
        let start = CommitId::new("start");
        let snapshot = BranchSnapshot {
            base_head: start.clone(),
            has_branch: false,
            head: start.clone(),
            tree: TreeId::new("start"),
            merge_base: start,
            is_empty: true,
            merge_evidence: None,
            unresolved_paths: vec![],
            gates: vec![build_gate()],
            new_gates: vec![],
            merge_permission: MergePermission::Runner,
            forge: ForgeStatus::default(),
        };
        Self { snapshot, guard_findings: vec![], has_conflicts: false }
    }
}

pub(crate) fn build_child_result(exit: ChildExit, head: Option<&str>) -> ChildResult {
    let (head, elapsed) = (head.map(CommitId::new), Duration::from_mins(1));
    ChildResult {
        exit,
        head,
        omitted_files: Vec::new(),
        elapsed,
        usage: Usage::default(),
        conversation_id: None,
        setup_elapsed: Duration::ZERO,
        delivered_replies: vec![],
        network: Default::default(),
    }
}

pub(crate) fn build_gate_exit(status: GateStatus) -> ChildExit {
    ChildExit::GatesFinished(vec![GateResult {
        gate: build_gate(),
        status,
        output: "1 failed".into(),
    }])
}

pub(crate) fn build_approval(findings: Value) -> ChildExit {
    let result = json!({"verdict": "approve", "summary": "", "findings": findings});
    ChildExit::Answered(result.to_string())
}

fn build_gate() -> Gate {
    Gate::new("test", "make test")
}
