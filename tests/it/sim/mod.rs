//! Deterministic simulation: the real scheduler and unit state machine, with a model of their
//! environment.
//!
//! `SIM_SEED=17` prints each step of that one history, and `SIM_HISTORIES=1000000` runs more
//! histories.

mod baseline;
mod children;
mod forge;
mod git;
mod invariants;
mod rng;
mod runner;
mod simulation;
mod steps;
mod users;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use rayon::prelude::*;

use self::simulation::Simulation;

const DEFAULT_HISTORY_COUNT: u64 = 10_000;
const EXPECTED_STATES: &str = "adopt coding rebase resolve gates guard push review fix merge \
    question person_merge checks queue rate_limit blocked \
    merged already_landed no_change skipped \
    stopped interrupted budget round_cap no_verdict died closed refused";

#[test]
fn every_history_preserves_invariants_and_terminates() {
    let read_number =
        |name| std::env::var(name).ok().map(|read_number| read_number.parse().unwrap());
    if let Some(seed) = read_number("SIM_SEED") {
        return Simulation::new(seed, true).run_history();
    }
    let history_count = read_number("SIM_HISTORIES").unwrap_or(DEFAULT_HISTORY_COUNT);
    let run_seed = |seed| {
        let history = catch_unwind(|| {
            let mut simulation = Simulation::new(seed, false);
            simulation.run_history();
            (simulation.step_count, simulation.reached_states)
        });
        history.map_err(|_| seed)
    };
    let merge_totals = |mut totals: (usize, BTreeSet<_>), (step_count, reached_states)| {
        totals.1.extend::<BTreeSet<_>>(reached_states);
        Ok((totals.0 + step_count, totals.1))
    };
    let (step_count, reached_states) = (0..history_count)
        .into_par_iter()
        .map(run_seed)
        .try_reduce(Default::default, merge_totals)
        .unwrap_or_else(|seed| panic!("a history failed; see it with SIM_SEED={seed}"));
    println!("{history_count} histories, {step_count} steps");
    assert_eq!(
        reached_states,
        EXPECTED_STATES.split_whitespace().collect(),
        "the model misses a state"
    );
}
