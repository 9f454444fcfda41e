//! Tests of a local child's supervisor, workspace and sandbox.

mod confinement;
mod gates;
mod network;
mod supervisor;
mod toolchains;
mod upgrade;
mod workspace;

use std::path::PathBuf;

use crate::support::ProjectFixture;

/// Reads a file that an agent script wrote to the fixture directory.
fn read_fixture_file(fixture: &ProjectFixture, name: &str) -> String {
    fixture.read_file(fixture.script_directory.join(name)).trim().to_owned()
}

/// Returns the workspace path that a script recorded with `pwd >$script_directory/where`.
fn get_workspace_path(fixture: &ProjectFixture) -> PathBuf {
    read_fixture_file(fixture, "where").into()
}

fn list_files(fixture: &ProjectFixture, revision: &str) -> Vec<String> {
    let listing = fixture.run_git(&["ls-tree", "-r", "--name-only", revision]);
    listing.lines().filter(|name| *name != crate::support::PLAN_FILE).map(Into::into).collect()
}
