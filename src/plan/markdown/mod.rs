//! The syntax that all dialects share: lines, front matter, labels, fields and prose tokens.

pub(crate) mod checkboxes;
pub(crate) mod document;
mod fence;
pub(crate) mod field;
pub(crate) mod front_matter;
pub(crate) mod label;
pub(crate) mod line;
pub(crate) mod token;
