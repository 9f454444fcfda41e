//! Tests of the scheduler, one input at a time. Randomized sequences are in `tests/it/sim`.

mod baseline;
mod fixture;
mod graph;
mod orchestrator;
