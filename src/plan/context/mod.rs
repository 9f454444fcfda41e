//! The text outside the units that a contract quotes.

pub(crate) mod citations;
pub(crate) mod related_documents;
pub(crate) mod sections;
