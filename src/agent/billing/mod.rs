//! Which account pays for an agent's model calls, and what they cost.

pub(crate) mod account;
pub(crate) mod login;
pub(crate) mod meter;
pub(crate) mod price;
pub(crate) mod subscription;
pub(crate) mod token_usage;
