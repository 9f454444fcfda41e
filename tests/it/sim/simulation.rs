//! One history of a random plan, in three phases: faults and external events, no intervention, and
//! a user who unblocks every unit.

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::time::Duration;

use jiff::Timestamp;
use shipctl::config::Gate;
use shipctl::ids::{BranchName, PlanId, Role, UnitId};
use shipctl::plan::PlanUnitStatus;
use shipctl::scheduler::{
    Composer, PlanSummary, RunResult, RunScope, SchedulerSettings, UnitSummary,
};

use super::baseline::SimulatedBaseline;
use super::children::ChildTable;
use super::forge::SimulatedForge;
use super::git::SimulatedGit;
use super::invariants::GroundTruth;
use super::rng::SimulationRng;
use super::runner::{SimulatedLedger, SimulatedRunner};
use super::users::EXTERNAL_EVENTS;

pub const MAX_UNITS: usize = 4;
const MAX_STEPS_UNTIL_IDLE: usize = 5_000;
const MAX_UNBLOCK_ROUNDS: usize = 12;

pub struct Simulation {
    pub rng: SimulationRng,
    pub now: Timestamp,
    pub config: SimulationConfig,
    pub git: SimulatedGit,
    pub forge: SimulatedForge,
    pub children: ChildTable,
    pub baseline: SimulatedBaseline,
    pub plan: PlanSummary,
    pub ledger: SimulatedLedger,
    /// The ledger as of its last durable write.
    pub durable_ledger: SimulatedLedger,
    pub runner: Option<SimulatedRunner>,
    /// The probability, in percent, that the runner crashes before a write or an effect.
    pub crash_percent: u32,
    pub ground_truth: [GroundTruth; MAX_UNITS],
    /// The names of the states that units have been in.
    pub reached_states: BTreeSet<&'static str>,
    pub step_count: usize,
    text_count: usize,
    is_traced: bool,
}

pub struct SimulationConfig {
    pub settings: SchedulerSettings,
    pub gates: Vec<Gate>,
    pub is_baseline_exclusive: bool,
    pub allows_automatic_merge: bool,
    /// Each runner gets one of these.
    composers: &'static [Composer],
}

impl Simulation {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = SimulationRng::new(seed);
        Self {
            now: Timestamp::UNIX_EPOCH,
            config: SimulationConfig::generate_random(&mut rng),
            git: SimulatedGit::new(),
            forge: SimulatedForge {
                has_queue: rng.sample_percent(40),
                ..SimulatedForge::default()
            },
            children: ChildTable::default(),
            baseline: SimulatedBaseline::default(),
            plan: generate_plan(&mut rng),
            ledger: SimulatedLedger::default(),
            durable_ledger: SimulatedLedger::default(),
            runner: None,
            crash_percent: 0,
            ground_truth: Default::default(),
            reached_states: BTreeSet::new(),
            step_count: 0,
            text_count: 0,
            is_traced,
            rng,
        }
    }

    pub fn run_history(&mut self) {
        self.baseline.is_environment_broken = self.rng.sample_percent(10);
        self.baseline.is_lint_broken = self.rng.sample_percent(50);
        self.run_fault_phase();
        self.print_trace(format_args!("--- no intervention"));
        self.crash_percent = 0;
        self.run_until_idle();

        self.print_trace(format_args!("--- unblocking units"));
        (self.rng.fault_multiplier, self.config.composers) = (0, &[Composer::Graph]);
        for _ in 0..MAX_UNBLOCK_ROUNDS {
            self.unblock_units();
            self.run_until_idle();
            self.start_runner(Composer::Graph, RunScope::All);
            if self.run_until_idle() == RunResult::Done {
                return self.check_finished();
            }
        }
        panic!(
            "the plan is unfinished after {MAX_UNBLOCK_ROUNDS} unblock rounds: {:#?}",
            self.ledger.units
        );
    }

    pub fn start_any_runner(&mut self) {
        let unit = to_unit_id(self.rng.pick_below(self.plan.units.len()));
        let scope =
            if self.rng.sample_fault(5) { RunScope::Units([unit].into()) } else { RunScope::All };
        let composer = self.rng.pick_from(self.config.composers);
        self.start_runner(composer, scope);
    }

    pub fn generate_unique_text(&mut self) -> String {
        self.text_count += 1;
        format!("text {}", self.text_count)
    }

    pub fn print_trace(&self, line: Arguments) {
        if self.is_traced {
            println!("{line}");
        }
    }

    /// Uses a few kinds of external event often, which reaches deeper states than using all kinds
    /// rarely.
    fn run_fault_phase(&mut self) {
        let event_kinds: Vec<_> =
            (0..1 + self.rng.pick_below(6)).map(|_| self.rng.pick_from(&EXTERNAL_EVENTS)).collect();
        let event_percent = self.rng.pick_from(&[4, 12, 30]);
        self.crash_percent = self.rng.pick_from(&[0, 1, 4]);
        for _ in 0..20 + self.rng.pick_below(250) {
            if self.rng.sample_percent(event_percent) {
                let event = self.rng.pick_from(&event_kinds);
                self.apply_external_event(event);
                self.schedule_units();
            } else if self.runner.is_none() && self.rng.sample_percent(50) {
                self.start_any_runner();
                self.schedule_units();
            } else if !self.advance_simulation() && self.runner.is_some() {
                if self.exit_runner() == RunResult::Done {
                    break;
                }
                if self.rng.sample_percent(50) {
                    self.unblock_units();
                    self.schedule_units();
                }
            }
            self.check_single_state();
        }
    }

    fn run_until_idle(&mut self) -> RunResult {
        if self.runner.is_none() {
            self.start_any_runner();
        }
        self.schedule_units();
        for _ in 0..MAX_STEPS_UNTIL_IDLE {
            if !self.advance_simulation() {
                return self.exit_runner();
            }
            self.check_single_state();
        }
        panic!("invariant 3: the run is still active after {MAX_STEPS_UNTIL_IDLE} steps");
    }

    /// Advances a job, a child, the forge or the clock. Returns false if the runner would exit.
    fn advance_simulation(&mut self) -> bool {
        if self.runner.as_ref().is_some_and(|runner| !runner.scheduler.is_active()) {
            return false;
        }
        self.step_count += 1;
        self.now += Duration::from_secs(10);
        let (jobs, child_count) = (self.list_ready_jobs(), self.children.running.len());
        let busy_pull_requests: Vec<_> =
            (0..MAX_UNITS).filter(|&unit_index| self.is_forge_busy(unit_index)).collect();
        let choice_count = jobs.len() + child_count + busy_pull_requests.len();
        if choice_count == 0 {
            self.wait_for_deadline();
        } else {
            match self.rng.pick_below(choice_count) {
                choice if choice < child_count => self.finish_child(choice, None),
                choice if choice < child_count + busy_pull_requests.len() => {
                    self.advance_forge(busy_pull_requests[choice - child_count])
                }
                choice => self.advance_job(jobs[choice - child_count - busy_pull_requests.len()]),
            }
        }
        self.schedule_units();
        true
    }

    /// Polls every unit, and if no job becomes ready, advances the clock to the next deadline.
    fn wait_for_deadline(&mut self) {
        (0..MAX_UNITS).for_each(|unit_index| self.poll_unit(unit_index));
        if let Some(runner) = &self.runner
            && runner.scheduler.is_active()
            && self.list_ready_jobs().is_empty()
        {
            let deadline = runner.scheduler.get_next_deadline();
            self.now = self.now.max(
                deadline.expect("invariant 3: the runner is active with no job and no deadline"),
            );
        }
    }

    fn exit_runner(&mut self) -> RunResult {
        self.check_exit();
        let run_result = self.runner.take().unwrap().scheduler.get_run_result();
        self.print_trace(format_args!("the runner exits: {run_result:?}"));
        run_result
    }
}

impl SimulationConfig {
    fn generate_random(rng: &mut SimulationRng) -> Self {
        use Composer::*;
        let mut settings =
            SchedulerSettings { jobs: 1 + rng.pick_below(3), ..SchedulerSettings::default() };
        settings.agents = Role::ALL.map(|role| (role, "agent".into())).into();
        settings.orchestrator.max_turns = rng.pick_from(&[3, 12]);
        settings.machine.has_pull_requests = rng.sample_percent(40);
        settings.machine.review.max_rounds = rng.pick_from(&[0, 1, 2]);
        settings.machine.budget.max_renewals = rng.pick_from(&[0, 1]);
        settings.machine.budget.unit_timeout = Duration::from_mins(rng.pick_from(&[30, 240, 240]));
        let composers: [&[Composer]; 5] =
            [&[Graph], &[Graph], &[Orchestrator], &[Orchestrator], &[Graph, Shadow, Orchestrator]];
        Self {
            settings,
            gates: [build_gate("test"), Gate { is_optional: true, ..build_gate("lint") }]
                [..rng.pick_from(&[0, 1, 1, 1, 2, 2])]
                .into(),
            is_baseline_exclusive: rng.sample_percent(10),
            allows_automatic_merge: rng.sample_percent(75),
            composers: rng.pick_from(&composers),
        }
    }
}

fn generate_plan(rng: &mut SimulationRng) -> PlanSummary {
    let mut summaries: Vec<UnitSummary> = Vec::new();
    for unit_index in 0..rng.pick_from(&[1, 2, 2, 3, 3]) {
        let depends_on: Vec<_> =
            (0..unit_index).filter(|_| rng.sample_percent(25)).map(to_unit_id).collect();
        let is_open = |id: &&UnitId| summaries[to_unit_index(id)].status == PlanUnitStatus::Open;
        let is_deferred = unit_index == 0 && rng.sample_percent(8);
        summaries.push(UnitSummary {
            id: to_unit_id(unit_index),
            title: String::new(),
            branch: BranchName::new(""),
            issue: None,
            status: if is_deferred {
                PlanUnitStatus::Deferred("deferred".into())
            } else {
                PlanUnitStatus::Open
            },
            open_dependencies: depends_on.iter().filter(is_open).cloned().collect(),
            depends_on,
            critical_path_length: rng.pick_below(3),
            digest: 0,
        });
    }
    PlanSummary { id: PlanId::new("p"), title: String::new(), units: summaries }
}

pub fn build_gate(name: &str) -> Gate {
    Gate::new(name, "")
}

pub fn to_unit_id(unit_index: usize) -> UnitId {
    UnitId::new(["U1", "U2", "U3", "U4"][unit_index])
}

pub fn to_unit_index(id: &UnitId) -> usize {
    usize::from(id.as_str().as_bytes()[1] - b'1')
}
