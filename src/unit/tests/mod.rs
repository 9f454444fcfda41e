//! Tests of single transitions. Randomized sequences are in `tests/it/sim`.

mod fixture;
mod limits;
mod merge;
mod queue;
mod recovery;
mod requests;
mod verification;

pub(crate) use self::fixture::*;
