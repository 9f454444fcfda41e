//! Commands that only shipctl itself runs.

use std::path::PathBuf;

use anyhow::Result;

use super::exit_code::Exit;
use crate::executor;

#[derive(clap::Subcommand)]
pub(crate) enum InternalCommand {
    /// Run one step until it exits
    #[command(hide = true)]
    Supervise {
        /// The step's directory
        step_directory: PathBuf,
        /// A marker that identifies this process in the process list
        marker: String,
    },
    /// Serve a remote runner's requests on stdin and stdout
    #[command(hide = true)]
    Serve,
    /// Keep a pod alive until its step has been collected
    #[command(hide = true)]
    Hold {
        /// The step's directory
        step_directory: PathBuf,
    },
}

pub(crate) fn run_internal_command(command: &InternalCommand) -> Result<Exit> {
    match command {
        InternalCommand::Supervise { step_directory, .. } => {
            executor::run_supervisor(step_directory)
        }
        InternalCommand::Serve => executor::run_server(),
        InternalCommand::Hold { step_directory } => executor::run_pod_init(step_directory),
    }
    .map(|()| Exit::Success)
}
