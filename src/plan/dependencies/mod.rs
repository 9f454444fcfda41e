//! Derives the edges between units from their fields, from order sections and from document order.

mod clause;
mod edge;
mod external_units;
mod id_index;
mod id_references;
pub(crate) mod merge_groups;
mod order_section;
mod parser;
pub(crate) mod resolve;
mod sources;
