//! Fault injection against the real binary. After any fault, the next run must reach the same
//! result as a fault-free run.

mod crashes;
mod formats;
mod migration;
mod scenario;
mod storage;
