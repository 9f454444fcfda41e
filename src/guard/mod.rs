//! The test guard: detects tests that a change removes or weakens, and applies exemptions.
//!
//! Each directory uses only those before it: `syntax` parses a file, `suite` models its tests,
//! `language` recognizes each language's declarations, `collector` builds the model,
//! `runner_config` reads runner and CI settings, and `compare` diffs two versions. `check` is the
//! entry point.

mod check;
mod collector;
mod compare;
mod exemptions;
mod file_text;
mod finding;
pub(crate) mod format;
mod history;
mod hook;
mod language;
mod range;
mod runner_config;
mod spec_check;
mod suite;
mod syntax;
mod waiver;

pub use self::check::check_unit;
pub(crate) use self::check::{GuardReport, UnitGuardReport, check_range};
pub use self::finding::{FindingClass, FindingKind, GuardFinding};
pub(crate) use self::history::{CommitReport, FindingRates, check_each_commit};
pub(crate) use self::hook::{GuardHook, parse_pushed_ranges};
pub(crate) use self::range::RevisionRange;
pub(crate) use self::spec_check::{SpecCoverage, SpecProblem, check_specs, compute_coverage};
pub use self::syntax::install_parser_allocator;
pub(crate) use self::waiver::{format_waiver_trailer, format_waiver_trailers, parse_waiver_values};
