//! Specs: markdown files that say which code they cover, how it behaves and which tests prove it.

mod model;
mod parse;
mod set;

pub(crate) use self::model::{Proof, ProofRow, Spec};
pub(crate) use self::parse::parse_item_numbers;
pub(crate) use self::set::{MAX_SPEC_BYTES, SpecSet, is_spec};
