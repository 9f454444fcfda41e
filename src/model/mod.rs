//! Plain data that the adapters (`agent`, `executor`, `forge`) produce and the unit state machine
//! consumes. It is separate from `unit`, so that an adapter does not depend on the state machine.

mod baseline;
mod child_result;
mod diagnosis;
mod network_report;
mod omitted_file;
mod pull_request;
mod step_error;
mod usage;
mod variant_name;

pub use self::baseline::BaselineReport;
pub use self::child_result::{ChildExit, ChildResult, GateResult, GateStatus};
pub use self::diagnosis::{Diagnosis, FailureCause};
pub(crate) use self::diagnosis::{append_diagnoses, select_diagnoses};
pub use self::network_report::NetworkReport;
pub use self::omitted_file::{OmissionReason, OmittedFile};
pub use self::pull_request::{
    CheckStatus, FailedCheck, ForgeStatus, PullRequest, PullRequestState, ReviewComment,
};
pub use self::step_error::StepError;
pub use self::usage::Usage;
pub(crate) use self::variant_name::get_variant_name;
