//! Test cases shared by all three executors. `.ci/remote` starts the services and runs the ignored
//! tests.

mod cases;
mod fixture;
mod tcp_proxy;

/// Defines one test per named case, for one executor.
macro_rules! define_tests {
    ($kind:expr, $(#[$attribute:meta])? [$($name:ident),* $(,)?]) => {
        define_tests!(@each $kind, [$(#[$attribute])?], $($name)*);
    };
    (@each $kind:expr, $attributes:tt, $($name:ident)*) => { $(define_tests!(@one $kind, $attributes, $name);)* };
    (@one $kind:expr, [$($attributes:tt)*], $name:ident) => {
        #[test]
        $($attributes)*
        fn $name() {
            crate::remote::cases::$name($kind);
        }
    };
}

macro_rules! define_common_tests {
    ($kind:expr $(, #[$attribute:meta])?) => {
        define_tests!($kind, $(#[$attribute])? [
            plan_is_merged,
            killed_runner_reattaches_without_starting_second_child,
            lease_expires_without_runner_and_work_is_saved,
            stop_kills_all_processes_and_saves_work,
            copied_files_and_agent_script_are_read_from_checkout,
            hook_gate_is_read_from_checkout,
            supervisor_trace_log_is_written_and_redacted,
            sha256_repository_is_supported,
            shallow_clone_is_supported,
            partial_clone_is_supported,
            submodules_are_checked_out_and_edits_saved_as_patches,
        ]);
    };
}

macro_rules! define_remote_tests {
    ($kind:expr) => {
        define_common_tests!($kind, #[ignore = "needs .ci/remote"]);
        define_tests!($kind, #[ignore = "needs .ci/remote"] [
            dropped_connection_is_retried,
            long_outage_blocks_unit_and_resume_reattaches,
            removed_host_resumes_from_last_checkpoint,
            lfs_objects_are_uploaded_and_downloaded,
        ]);
    };
}

mod kubernetes;
mod ssh;

mod local {
    define_common_tests!(super::fixture::ExecutorKind::Local);
}

/// This case requires Git LFS, which plain `cargo test` does not.
pub fn run_lfs_case_locally() {
    cases::lfs_objects_are_uploaded_and_downloaded(fixture::ExecutorKind::Local);
}
