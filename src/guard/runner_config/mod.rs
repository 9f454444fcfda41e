//! Detects test runner and CI settings that run fewer tests or ignore failures.
//!
//! These files have a dozen formats, which in practice all nest by indentation. So each is read as
//! lines of words under their enclosing lines. Every finding here has the class `check`.

mod command;
mod model;
mod paths;
mod settings;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::model::{RunnerSetting, SettingKind};
use self::paths::affects_existing_tests;
pub(crate) use self::paths::is_runner_config;
use super::finding::{FindingKind, GuardFinding};
use crate::text::truncate_to_line;

pub(crate) struct RunnerConfigFile<'a> {
    pub path: &'a str,
    pub before: &'a str,
    /// Empty if it is deleted.
    pub after: &'a str,
    pub is_new: bool,
}

/// Returns at most one finding for each file.
pub(crate) fn report_config_changes(files: &[RunnerConfigFile]) -> Vec<GuardFinding> {
    let settings_by_file: Vec<_> = files
        .par_iter()
        .map(|file| [file.before, file.after].map(|text| settings::parse_settings(file.path, text)))
        .collect();
    // A command that moves to another file still runs.
    let [old_command_count, new_command_count] = [0, 1].map(|side| {
        settings_by_file.iter().map(|settings| count_test_commands(&settings[side])).sum::<usize>()
    });
    let check_file = |(file, [before, after]): (&RunnerConfigFile, &[Vec<RunnerSetting>; 2])| {
        let added = subtract_settings(after, before).find_map(|setting| {
            Some((describe_added_setting(setting, file, before, after)?, setting))
        });
        let find_removed = || {
            subtract_settings(before, after).find(|setting| {
                is_removal_harmful(setting, before, after, new_command_count < old_command_count)
            })
        };
        let (description, setting) = added.or_else(|| Some(("no longer has", find_removed()?)))?;
        Some(GuardFinding::new(
            FindingKind::RunnerConfig,
            file.path,
            setting.line,
            format!("{description}: `{}`", truncate_to_line(setting.text, 120)),
        ))
    };
    files
        .iter()
        .zip(&settings_by_file)
        .filter(|(file, _)| !file.is_new || affects_existing_tests(file.path))
        .filter_map(check_file)
        .collect()
}

fn describe_added_setting(
    setting: &RunnerSetting,
    file: &RunnerConfigFile,
    before: &[RunnerSetting],
    after: &[RunnerSetting],
) -> Option<&'static str> {
    let old_settings = || {
        before
            .iter()
            .filter(|other| (other.kind, other.in_command) == (setting.kind, setting.in_command))
    };
    match setting.kind {
        // An additional test command cannot reduce what runs, whatever its filters.
        _ if setting.in_command && count_test_commands(after) > count_test_commands(before) => None,
        SettingKind::Exclusion => Some("may run fewer tests"),
        SettingKind::Selection if old_settings().next().is_none() && !file.is_new => {
            Some("may run fewer tests")
        }
        SettingKind::IgnoreFailure => Some("may let tests fail unnoticed"),
        SettingKind::CoverageThreshold => {
            let parse_number = |setting: &RunnerSetting| setting.value.parse::<f32>().ok();
            subtract_settings(before, after)
                .any(|other| {
                    other.kind == SettingKind::CoverageThreshold
                        && parse_number(other) > parse_number(setting)
                })
                .then_some("lowers a threshold")
        }
        _ => None,
    }
}

fn is_removal_harmful(
    setting: &RunnerSetting,
    before: &[RunnerSetting],
    after: &[RunnerSetting],
    runs_fewer: bool,
) -> bool {
    match setting.kind {
        SettingKind::TestCommand => runs_fewer,
        _ if setting.in_command && count_test_commands(after) < count_test_commands(before) => {
            false
        }
        SettingKind::Selection => after.iter().any(|other| {
            (other.kind, other.in_command) == (SettingKind::Selection, setting.in_command)
        }),
        SettingKind::Expansion => true,
        _ => false,
    }
}

/// Returns the multiset difference `settings` minus `subtrahend`.
fn subtract_settings<'a>(
    settings: &'a [RunnerSetting<'a>],
    subtrahend: &'a [RunnerSetting<'a>],
) -> impl Iterator<Item = &'a RunnerSetting<'a>> {
    let mut counts = FxHashMap::<_, isize>::default();
    subtrahend.iter().for_each(|other| *counts.entry((other.kind, other.value)).or_default() += 1);
    settings.iter().filter(move |other| {
        let remaining = counts.entry((other.kind, other.value)).or_default();
        *remaining -= 1;
        *remaining < 0
    })
}

fn count_test_commands(settings: &[RunnerSetting]) -> usize {
    settings.iter().filter(|other| other.kind == SettingKind::TestCommand).count()
}
