//! A model of users, who send commands, modify git and the forge, and finally unblock every unit.

use std::time::Duration;

use shipctl::model::{PullRequestState, ReviewComment};
use shipctl::plan::PlanUnitStatus;
use shipctl::scheduler::{Composer, RunCommand, RunScope, Scheduler};
use shipctl::unit::{Author, UnitRequest, WaitReason};

use super::git::EditKind;
use super::invariants::InputSource;
use super::simulation::{Simulation, build_gate, to_unit_id, to_unit_index};

/// An event that originates outside the run.
#[derive(Clone, Copy, Debug)]
pub enum ExternalEvent {
    Reply,
    Reopen,
    Merge,
    Stop,
    Skip,
    StopAll,
    SendMessage,
    Interrupt,
    MarkDone,
    PushToBranch,
    RewindBranch,
    PushToBase,
    MergeManually,
    RewindBase,
    EditConfig,
    ToggleEnvironment,
    Comment,
    ClosePullRequest,
    KillRunner,
    PowerFailure,
    AdvanceClock,
    Poll,
    DelayedInput,
}

pub const EXTERNAL_EVENTS: [ExternalEvent; 23] = {
    use ExternalEvent::*;
    [
        Reply,
        Reopen,
        Merge,
        Stop,
        Skip,
        StopAll,
        SendMessage,
        Interrupt,
        MarkDone,
        PushToBranch,
        RewindBranch,
        PushToBase,
        MergeManually,
        RewindBase,
        EditConfig,
        ToggleEnvironment,
        Comment,
        ClosePullRequest,
        KillRunner,
        PowerFailure,
        AdvanceClock,
        Poll,
        DelayedInput,
    ]
};

const USER: Author = Author::User;

impl Simulation {
    pub fn apply_external_event(&mut self, event: ExternalEvent) {
        let unit_index = self.rng.pick_below(self.plan.units.len());
        self.print_trace(format_args!("{event:?} on {}", to_unit_id(unit_index)));
        match event {
            ExternalEvent::Reply => self.send_reply(unit_index),
            ExternalEvent::Reopen => {
                self.send_request(unit_index, UnitRequest::Reopen { author: USER })
            }
            ExternalEvent::Merge => self.send_request(unit_index, UnitRequest::Merge),
            ExternalEvent::Stop => {
                self.send_request(unit_index, UnitRequest::Stop { author: USER })
            }
            ExternalEvent::Skip => self.send_request(unit_index, UnitRequest::Skip),
            ExternalEvent::StopAll => drop(self.send_command(RunCommand::StopAll)),
            ExternalEvent::SendMessage => {
                _ = self.send_command(RunCommand::Message("go on".into()));
            }
            ExternalEvent::Interrupt => self.interrupt_runner(),
            ExternalEvent::MarkDone => self.mark_done_in_plan(unit_index),
            ExternalEvent::PushToBranch => self.push_to_branch(unit_index),
            ExternalEvent::RewindBranch => self.rewind_branch(unit_index),
            ExternalEvent::PushToBase => {
                let kinds = [
                    EditKind::Plain,
                    EditKind::SharedFile,
                    EditKind::BreaksGate,
                    EditKind::LoosensTest,
                ];
                let commit = self.git.commit_edit(self.git.base_head, self.rng.pick_from(&kinds));
                self.git.move_base(commit);
            }
            ExternalEvent::ToggleEnvironment => self.baseline.is_environment_broken ^= true,
            ExternalEvent::MergeManually => self.merge_manually(unit_index),
            ExternalEvent::RewindBase if self.config.settings.machine.has_pull_requests => {}
            ExternalEvent::RewindBase => {
                self.git.base_head = self.git.get_parent(self.git.base_head)
            }
            ExternalEvent::EditConfig if self.rng.sample_percent(50) => {
                self.config.allows_automatic_merge ^= true
            }
            ExternalEvent::EditConfig => {
                self.config.gates = vec![build_gate("test"), build_gate("lint")]
            }
            ExternalEvent::Comment => {
                let (id, requests_changes) =
                    (self.generate_unique_text(), self.rng.sample_percent(50));
                if let Some(pull_request) = &mut self.forge.pull_requests[unit_index] {
                    pull_request.comments.push(ReviewComment {
                        text: id.clone(),
                        id,
                        requests_changes,
                    });
                }
            }
            ExternalEvent::ClosePullRequest => self.transition_pull_request(
                unit_index,
                PullRequestState::Open,
                PullRequestState::Closed,
            ),
            ExternalEvent::KillRunner => self.crash_runner(),
            ExternalEvent::PowerFailure => self.simulate_power_failure(),
            ExternalEvent::AdvanceClock => {
                self.now += Duration::from_hours(self.rng.pick_from(&[2, 2, 8 * 24]))
            }
            ExternalEvent::Poll => self.poll_unit(unit_index),
            ExternalEvent::DelayedInput => self.deliver_delayed_input(),
        }
    }

    /// Sends each unfinished unit the request that its state requires from the user.
    pub fn unblock_units(&mut self) {
        self.baseline.is_environment_broken = false;
        let stored_units = self.ledger.units.clone();
        for (unit_index, unit) in stored_units.iter().enumerate() {
            self.transition_pull_request(
                unit_index,
                PullRequestState::Closed,
                PullRequestState::Open,
            );
            self.forge.pull_requests[unit_index]
                .iter_mut()
                .for_each(|pull_request| pull_request.needs_approval = false);
            let Some(unit) = unit.as_ref().filter(|unit| !unit.get_state().is_done()) else {
                continue;
            };
            match unit.get_state().get_wait_reason() {
                Some(WaitReason::Question) => self.send_reply(unit_index),
                Some(WaitReason::UserMerge) => self.send_request(unit_index, UnitRequest::Merge),
                Some(WaitReason::Blocked) if !self.rng.sample_fault(30) => {
                    self.send_reply(unit_index)
                }
                _ => self.send_request(unit_index, UnitRequest::Reopen { author: USER }),
            }
        }
    }

    fn send_reply(&mut self, unit_index: usize) {
        let text =
            if self.rng.sample_fault(10) { "yes".into() } else { self.generate_unique_text() };
        self.send_request(unit_index, UnitRequest::Reply { author: USER, text });
    }

    fn send_request(&mut self, unit_index: usize, request: UnitRequest) {
        // The runner handles a command as it stores it, so the ground truth must be updated first.
        let ground_truth = &mut self.ground_truth[unit_index];
        let before = (ground_truth.is_skipped, ground_truth.undelivered_replies.len());
        ground_truth.is_named_by_user |= matches!(request, UnitRequest::Reopen { .. });
        ground_truth.is_skipped |= request == UnitRequest::Skip;
        if let UnitRequest::Reply { text, .. } = &request {
            ground_truth.undelivered_replies.push(text.clone());
        }
        let is_accepted =
            self.send_command(RunCommand::Unit(to_unit_id(unit_index), request.clone()));
        let ground_truth = &mut self.ground_truth[unit_index];
        match request {
            _ if !is_accepted => {
                ground_truth.is_skipped = before.0;
                ground_truth.undelivered_replies.truncate(before.1);
            }
            UnitRequest::Stop { .. } => ground_truth.is_stopped_by_user = true,
            UnitRequest::Skip | UnitRequest::MarkedDone | UnitRequest::Interrupt => {}
            UnitRequest::Reply { .. } | UnitRequest::Reopen { .. } => {
                let is_marked_done = self.plan.units[unit_index].status == PlanUnitStatus::Done;
                (ground_truth.is_stopped_by_user, ground_truth.is_skipped) =
                    (false, is_marked_done);
            }
            UnitRequest::Merge => {
                (ground_truth.is_stopped_by_user, ground_truth.is_merge_requested) = (false, true)
            }
        }
    }

    /// Sends a command to the live runner or to a new one. Returns whether it was accepted and
    /// stored.
    fn send_command(&mut self, command: RunCommand) -> bool {
        self.print_trace(format_args!("the user sends {command:?}"));
        if self.runner.as_ref().is_some_and(|runner| runner.is_interrupted) {
            return false;
        }
        if self.runner.is_none() {
            match command {
                RunCommand::Unit(_, UnitRequest::Reply { .. } | UnitRequest::Reopen { .. })
                | RunCommand::Message(_) => self.start_any_runner(),
                _ => self.start_runner(Composer::Graph, RunScope::CommandsOnly),
            }
        }
        let handle_command = |scheduler: &mut Scheduler, now| {
            let result = scheduler.handle_command(command, now);
            assert!(
                result.is_ok() || scheduler.take_changes().units.is_empty(),
                "a rejected command had an effect"
            );
            result
        };
        self.call_scheduler(InputSource::User, handle_command) == Some(Ok(()))
    }

    fn interrupt_runner(&mut self) {
        self.runner.iter_mut().for_each(|runner| runner.is_interrupted = true);
        self.call_scheduler(InputSource::Other, |scheduler, now| scheduler.interrupt_run(now));
    }

    fn mark_done_in_plan(&mut self, unit_index: usize) {
        self.ground_truth[unit_index].is_skipped = true;
        let summaries = &mut self.plan.units;
        summaries[unit_index].status = PlanUnitStatus::Done;
        summaries.iter_mut().for_each(|summary| {
            summary.open_dependencies.retain(|dependency| to_unit_index(dependency) != unit_index)
        });
        let plan = self.plan.clone();
        self.call_scheduler(InputSource::Other, |scheduler, now| scheduler.set_plan(plan, now));
    }

    fn push_to_branch(&mut self, unit_index: usize) {
        let kinds = [EditKind::Plain, EditKind::Plain, EditKind::BreaksGate, EditKind::RemovesTest];
        let parent = self.git.branches[unit_index].unwrap_or(self.git.base_head);
        let head = self.git.commit_edit(parent, self.rng.pick_from(&kinds));
        self.git.branches[unit_index] = Some(head);
        let pull_request = self.forge.pull_requests[unit_index].as_mut();
        if let Some(pull_request) = pull_request
            .filter(|pull_request| !matches!(pull_request.state, PullRequestState::Merged(_)))
        {
            pull_request.move_head(head);
        }
    }

    /// Drops the branch's last commit. A branch with no commit of its own is deleted.
    fn rewind_branch(&mut self, unit_index: usize) {
        let Some(head) = self.git.branches[unit_index] else { return };
        let parent = Some(self.git.get_parent(head)).filter(|parent| !self.git.is_on_base(*parent));
        (self.git.branches[unit_index], self.ground_truth[unit_index].is_rewound) = (parent, true);
        self.ground_truth[unit_index].work_edits &=
            !self.git.get_tree(head) | parent.map_or(0, |commit| self.git.get_tree(commit));
    }

    fn merge_manually(&mut self, unit_index: usize) {
        if self.forge.pull_requests[unit_index]
            .as_ref()
            .is_some_and(|pull_request| pull_request.state == PullRequestState::Open)
        {
            self.squash_pull_request(unit_index);
        } else if let Some(head) = self.git.branches[unit_index]
            && let Some(tree) = self.git.merge_trees(head, self.git.base_head)
        {
            let commit = self.git.create_commit(self.git.base_head, tree);
            self.git.move_base(commit);
        }
    }

    fn transition_pull_request(
        &mut self,
        unit_index: usize,
        from: PullRequestState,
        to: PullRequestState,
    ) {
        if let Some(pull_request) = self.forge.pull_requests[unit_index]
            .as_mut()
            .filter(|pull_request| pull_request.state == from)
        {
            pull_request.state = to;
        }
    }
}
