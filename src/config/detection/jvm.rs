//! Maven and Gradle projects. A committed wrapper script is preferred to the installed tool.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::Toolchain;

const GRADLE_FILES: [&str; 4] =
    ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

pub(super) fn detect_maven(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("pom.xml") {
        return Ok(None);
    }
    let program = if directory.contains("mvnw") { "./mvnw" } else { "mvn" };
    let has_verify = runs_any_goal(directory, ci, "mvn", &["verify", "install"]);
    let phase = if has_verify { "verify" } else { "test" };
    Ok(Some(Toolchain::new("maven", format!("{program} --batch-mode {phase}"))))
}

pub(super) fn detect_gradle(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains_any(&GRADLE_FILES) {
        return Ok(None);
    }
    let program = if directory.contains("gradlew") { "./gradlew" } else { "gradle" };
    let check = runs_any_goal(directory, ci, "gradle", &["check", "build"])
        .then(|| format!("{program} --no-daemon check"));
    let toolchain = Toolchain::new("gradle", format!("{program} --no-daemon test"));
    Ok(Some(toolchain.with_check("check", check)))
}

/// Returns whether CI runs `program` or its wrapper with one of `goals`, and does not skip the tests.
fn runs_any_goal(directory: &Directory, ci: &CiConfig, program: &str, goals: &[&str]) -> bool {
    ci.list_commands(directory).iter().any(|command| {
        command.get_task().starts_with(program)
            && goals.iter().any(|goal| command.has_word(goal))
            && !command.text.contains("skipTests")
    })
}
