//! Tests of the real binary, in real repositories. One test binary keeps the build short.

#![allow(unreachable_pub, reason = "a test binary exports nothing")]

mod agent;
mod architecture;
mod children;
mod contract;
mod detection;
mod git;
mod github;
mod guard;
mod plan;
mod recovery;
mod remote;
mod run;
mod sim;
mod support;
mod trust;
mod ui;
