//! The application logic of the commands. It returns data, and neither prints nor parses arguments.

pub(crate) mod ask;
pub(crate) mod clean;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod history;
pub(crate) mod init;
pub(crate) mod input_request;
pub(crate) mod log_reader;
pub(crate) mod plan_check;
pub(crate) mod repository;
pub(crate) mod run_index;
pub(crate) mod run_request;
pub(crate) mod stop;
