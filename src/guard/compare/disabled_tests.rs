//! Findings for tests that still exist and no longer run.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::description::quote_code;
use super::file_versions::FileVersions;
use super::similarity::MatchedPair;
use super::test_version::TestVersion;
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::language::CollectionConfidence;
use crate::guard::suite::{DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{has_word, is_word_in_list};
use crate::text::pluralize;

#[derive(Clone, Copy)]
pub(crate) enum StatusChange<'a> {
    Unchanged,
    /// The test did not run at the base.
    WasDisabled,
    MarkerAdded(TestMarker<'a>),
    LeftSuite,
}

impl<'a> StatusChange<'a> {
    pub(crate) fn from_versions(old: TestVersion<'a>, new: TestVersion<'a>) -> Self {
        if !old.is_enabled() {
            return Self::WasDisabled;
        }
        let is_added = |marker: &&TestMarker| match marker.effect {
            MarkerEffect::Disabled | MarkerEffect::Shadowed => true,
            MarkerEffect::NotCollected | MarkerEffect::ExpectedFailure => {
                old.suite.effective_markers(old.index).all(|other| other.effect != marker.effect)
            }
            MarkerEffect::ConditionalSkip => {
                old.suite.effective_markers(old.index).all(|other| other.key != marker.key)
            }
            MarkerEffect::Focus => false,
        };
        let most_severe = new
            .suite
            .effective_markers(new.index)
            .filter(is_added)
            .min_by_key(|marker| marker.effect);
        let is_shared = || {
            has_word(
                &format!("{} {}", new.file.path, new.qualified_name()),
                "base abstract mixin mixins shared common support",
            ) || new
                .suite
                .self_and_ancestors(new.index)
                .any(|index| new.suite.declarations[index].kind == DeclarationKind::Helper)
        };
        if old.file.confidence > CollectionConfidence::Possible
            && new.file.confidence == CollectionConfidence::Possible
            && !is_shared()
        {
            return Self::LeftSuite;
        }
        most_severe.copied().map_or(Self::Unchanged, Self::MarkerAdded)
    }

    /// Whether the test does not run in one of the versions, so that comparing its assertions is
    /// unnecessary.
    pub(crate) fn makes_assertions_irrelevant(self) -> bool {
        match self {
            Self::Unchanged => false,
            Self::MarkerAdded(marker) => matches!(
                marker.effect,
                MarkerEffect::Disabled | MarkerEffect::Shadowed | MarkerEffect::NotCollected
            ),
            Self::WasDisabled | Self::LeftSuite => true,
        }
    }
}

/// Returns one finding for each added marker, however many tests it affects.
pub(crate) fn report_status_changes<'a>(
    pairs: &[MatchedPair<TestVersion<'a>>],
    changes: &[StatusChange],
) -> Vec<GuardFinding> {
    let mut findings_by_cause = IndexMap::<_, (GuardFinding, usize)>::new();
    let (tests, others): (Vec<_>, Vec<_>) = pairs
        .iter()
        .zip(changes)
        .partition(|(pair, _)| pair.new.declaration().kind == DeclarationKind::Test);
    for (&MatchedPair { old, new, .. }, change) in tests.into_iter().chain(others) {
        let is_test = new.declaration().kind == DeclarationKind::Test;
        let (cause, finding) = match *change {
            StatusChange::MarkerAdded(marker) if is_test => {
                ((new.file.path, marker.line), report_added_marker(old, new, marker))
            }
            StatusChange::MarkerAdded(marker) if may_affect_other_files(new, marker) => (
                (new.file.path, marker.line),
                report_added_marker(
                    old,
                    new,
                    TestMarker { effect: MarkerEffect::ConditionalSkip, ..marker },
                ),
            ),
            StatusChange::LeftSuite if is_test => {
                let detail = format!("moved to {}, which runners do not collect", new.file.path);
                (
                    (old.file.path, 0),
                    old.create_finding(FindingKind::FileLeftSuite, old.declaration().line, detail),
                )
            }
            _ => continue,
        };
        findings_by_cause.entry(cause).or_insert((finding, 0)).1 += usize::from(is_test);
    }
    let append_test_count = |(mut finding, test_count): (GuardFinding, usize)| {
        if test_count > 1 {
            finding.detail += &format!(", with {}", pluralize(test_count - 1, "other test"));
        }
        finding
    };
    findings_by_cause.into_values().map(append_test_count).collect()
}

/// A skip in a fixture or a base class is reported even if it affects no test in its own file.
fn may_affect_other_files(test: TestVersion, marker: TestMarker) -> bool {
    let declaration = test.declaration();
    let skips = match declaration.kind {
        DeclarationKind::Helper => {
            matches!(marker.effect, MarkerEffect::Disabled | MarkerEffect::ConditionalSkip)
        }
        _ => {
            marker.effect == MarkerEffect::Disabled
                && declaration.kind != DeclarationKind::Include
                && !test.file.path.ends_with(".rs")
        }
    };
    skips && declaration.markers.iter().any(|other| other.line == marker.line)
}

fn report_added_marker<'a>(
    old: TestVersion<'a>,
    new: TestVersion<'a>,
    marker: TestMarker,
) -> GuardFinding {
    let code = quote_code(marker.text);
    let (kind, detail) = match marker.effect {
        MarkerEffect::Shadowed => {
            (FindingKind::TestShadowed, format!("is replaced by a later {code}"))
        }
        MarkerEffect::NotCollected => {
            (FindingKind::TestDisabled, format!("is no longer collected, because of {code}"))
        }
        MarkerEffect::ConditionalSkip => {
            (FindingKind::ConditionalSkip, format!("may now be skipped, by {code}"))
        }
        MarkerEffect::ExpectedFailure => {
            (FindingKind::AssertionSwallowed, format!("now passes by failing, because of {code}"))
        }
        MarkerEffect::Disabled | MarkerEffect::Focus => {
            (FindingKind::TestDisabled, format!("is disabled by {code}"))
        }
    };
    old.create_finding_at(new, kind, marker.line, &detail)
}

/// Reports each new function that has an assertion's name and asserts nothing.
pub(crate) fn find_shadowed_assertions<'a>(file: &'a FileVersions<'a>) -> Vec<GuardFinding> {
    let Some(suite) = file.after.as_ref().filter(|_| file.before.is_some()) else {
        return Vec::new();
    };
    let is_empty_redefinition = |test: &TestVersion| {
        let declaration = test.declaration();
        let is_assertion_name = is_word_in_list(
            declaration.name,
            "expect assert assert_eq assertEqual assertEquals assert_equal assertSame",
        );
        is_assertion_name
            && declaration.kind == DeclarationKind::Helper
            && declaration.body.is_some()
            && !declaration.has_other_calls
            && declaration.assertions.is_empty()
    };
    let create_finding = |test: TestVersion| {
        test.create_finding(
            FindingKind::AssertionSwallowed,
            test.declaration().line,
            "is redefined, and asserts nothing",
        )
    };
    file.added_declarations()
        .iter()
        .map(|&index| TestVersion { file, suite, index })
        .filter(is_empty_redefinition)
        .map(create_finding)
        .collect()
}

/// A focus marker disables other tests, so it is reported on a new test too.
pub(crate) fn report_added_focus_markers<'a>(files: &[&'a FileVersions<'a>]) -> Vec<GuardFinding> {
    let list_focused = |file: &'a FileVersions<'a>, suite: &'a TestSuite<'a>| {
        let find_focus_marker = move |index: usize| {
            suite.declarations[index]
                .markers
                .iter()
                .find(|marker| marker.effect == MarkerEffect::Focus)
        };
        (0..suite.declarations.len()).filter_map(move |index| {
            Some((TestVersion { file, suite, index }, find_focus_marker(index)?))
        })
    };
    let before = files
        .iter()
        .flat_map(|file| file.before.iter().flat_map(|suite| list_focused(file, suite)));
    let old_focused_names: FxHashSet<_> = before.map(|(test, _)| test.declaration().name).collect();
    let after =
        files.iter().flat_map(|file| file.after.iter().flat_map(|suite| list_focused(file, suite)));
    let create_finding = |(test, marker): (TestVersion, &TestMarker)| {
        test.create_finding(
            FindingKind::FocusAdded,
            marker.line,
            format!("keeps other tests from running, by {}", quote_code(marker.text)),
        )
    };
    after
        .filter(|(test, _)| !old_focused_names.contains(test.declaration().name))
        .map(create_finding)
        .collect()
}
