//! A setting that determines which tests run.

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SettingKind {
    /// A command that runs tests.
    TestCommand,
    /// Excludes tests.
    Exclusion,
    Expansion,
    /// Names the tests to run, which leaves out all others.
    Selection,
    /// Lets the build pass when a test fails.
    IgnoreFailure,
    /// The minimum coverage that passes.
    CoverageThreshold,
}

pub(crate) struct RunnerSetting<'a> {
    pub kind: SettingKind,
    /// Distinguishes it from other settings of its kind.
    pub value: &'a str,
    pub in_command: bool,
    pub line: usize,
    pub text: &'a str,
}
