//! Go modules.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::{Toolchain, find_portable_command};

pub(super) fn detect_toolchain(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("go.mod") {
        return Ok(None);
    }
    let commands = ci.list_commands(directory);
    let has_vet = commands.iter().any(|command| command.get_task() == "go vet");
    let has_gofmt = commands.iter().any(|command| command.text.contains("gofmt"));
    let toolchain = Toolchain::new("go", "go test ./...")
        .with_check("vet", has_vet.then_some("go vet ./..."))
        .with_check("fmt", has_gofmt.then_some(r#"test -z "$(gofmt -l . | grep -v ^vendor/)""#))
        .with_check("staticcheck", find_portable_command(&commands, "staticcheck"))
        .with_check("lint", directory.contains_prefix(".golangci.").then_some("golangci-lint run"));
    Ok(Some(Toolchain { implied_tasks: vec!["go build".into(), "gofmt".into()], ..toolchain }))
}
