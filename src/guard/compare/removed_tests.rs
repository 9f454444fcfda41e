//! Findings for removed tests that match no added test.

use rustc_hash::{FxHashMap, FxHashSet};

use super::changed_files::MovedPaths;
use super::description::quote_code;
use super::file_versions::FileVersions;
use super::table_cases;
use super::test_version::TestVersion;
use crate::guard::finding::{FindingClass, FindingKind, GuardFinding};
use crate::guard::language::CollectionConfidence;
use crate::guard::suite::{
    Declaration, DeclarationKind, MarkerEffect, NormalizedAssertion, TestSuite,
};
use crate::guard::syntax::{NodeCategory, TokenSpan, has_word, split_words};
use crate::text::pluralize;

/// The maximum number of tests that the finding for a deleted file lists.
const MAX_LISTED_TESTS: usize = 5;

pub(crate) fn report_removed_tests<'a>(
    removed: &[TestVersion<'a>],
    files: &[&'a FileVersions<'a>],
    moves: &MovedPaths,
) -> Vec<GuardFinding> {
    let mut by_file = FxHashMap::<_, Vec<_>>::default();
    removed.iter().for_each(|test| by_file.entry(test.file.path).or_default().push(*test));
    let parsed_paths: FxHashSet<_> = files.iter().map(|file| file.path).collect();
    let mut findings = Vec::new();
    for (file, before) in files.iter().filter_map(|file| Some((file, file.before.as_ref()?))) {
        let removed = by_file.remove(file.path).unwrap_or_default();
        let enabled_names: Vec<_> = removed
            .iter()
            .filter(|test| test.is_enabled())
            .map(|test| test.declaration().name)
            .collect();
        let has_only_implicit_tests = || {
            removed.is_empty()
                && file.confidence == CollectionConfidence::ByName
                && !moves.contains_key(file.path)
                && has_implicit_tests(before)
        };
        if file.is_deleted
            && removed.len() == before.test_indices().count()
            && (!enabled_names.is_empty() || has_only_implicit_tests())
        {
            findings.push(report_removed_file(
                file.path,
                moves.get(file.path).filter(|target| !parsed_paths.contains(**target)),
                &enabled_names,
            ));
        } else if !removed.is_empty() {
            let context = RemovalContext::new(file, &removed);
            findings.extend(removed.iter().filter_map(|test| context.report_test(*test)));
        }
    }
    findings
}

fn report_removed_file(path: &str, moved_to: Option<&&str>, tests: &[&str]) -> GuardFinding {
    let mut finding = match moved_to {
        Some(target) => GuardFinding::new(
            FindingKind::FileLeftSuite,
            path,
            1,
            format!("the test file is now {target}, out of the suite"),
        ),
        None => GuardFinding::new(FindingKind::FileDeleted, path, 1, "the test file is deleted"),
    };
    if !tests.is_empty() {
        finding.detail += &format!(", with {}", pluralize(tests.len(), "test"));
    }
    let named_tests = tests.iter().filter(|name| !name.is_empty());
    let names: Vec<_> = named_tests.take(MAX_LISTED_TESTS).map(|name| quote_code(name)).collect();
    if !names.is_empty() {
        let ellipsis = if tests.len() > names.len() { ", …" } else { "" };
        finding.detail += &format!(": {}{ellipsis}", names.join(", "));
    }
    finding
}

/// Whether the file is a script of assertions, or inherits all of its tests.
fn has_implicit_tests(suite: &TestSuite) -> bool {
    let inherits_tests = |declaration: &Declaration| {
        declaration.kind == DeclarationKind::Group
            && has_word(declaration.name, "Test Tests")
            && !declaration.name.starts_with("Test")
            && !has_word(declaration.name, "Base Abstract Case Util Utils Helper")
    };
    let has_assertions = |declaration: &Declaration| {
        matches!(declaration.kind, DeclarationKind::File | DeclarationKind::Group)
            && !declaration.assertions.is_empty()
    };
    let is_script = suite.declarations[0].has_other_calls
        && (suite.path.contains(".test") || suite.path.contains(".spec"));
    is_script
        || suite
            .declarations
            .iter()
            .any(|declaration| has_assertions(declaration) || inherits_tests(declaration))
}

fn split_lowercase_words(text: &str) -> Vec<String> {
    split_words(text).map(str::to_lowercase).collect()
}

/// Data from a file's new version that classifies its removed tests.
struct RemovalContext<'a> {
    removed: FxHashSet<usize>,
    /// The tests that have tests inside them.
    parents: FxHashSet<usize>,
    /// The qualified names and fingerprints of the tests that remain.
    remaining_tests: FxHashSet<(Vec<&'a str>, u64)>,
    /// The hashes of the literals in added table cases.
    added_case_literals: FxHashSet<u64>,
    /// The strings in added table cases, as lowercase words.
    added_case_labels: FxHashSet<Vec<String>>,
    /// The removed tests that each resemble one added table case.
    converted_to_cases: FxHashSet<usize>,
}

impl<'a> RemovalContext<'a> {
    fn new(file: &'a FileVersions<'a>, removed: &[TestVersion<'a>]) -> Self {
        let list_declarations =
            |suite: &'a Option<TestSuite<'a>>| suite.iter().flat_map(|suite| &suite.declarations);
        let list_cases =
            |suite| list_declarations(suite).flat_map(|declaration| &declaration.cases);
        let old_case_hashes: FxHashSet<_> =
            list_cases(&file.before).map(|case| case.hash()).collect();
        let added_case_tokens = || {
            list_cases(&file.after)
                .filter(|case| !old_case_hashes.contains(&case.hash()))
                .flat_map(|case| case.tokens())
        };
        let remaining_tests = file.after.iter().flat_map(|suite| {
            let get_identity =
                |index| (suite.get_name_path(index), suite.declarations[index].fingerprint);
            suite.test_indices().filter(|&index| suite.is_enabled(index)).map(get_identity)
        });
        Self {
            converted_to_cases: table_cases::find_tests_converted_to_cases(file, removed)
                .into_iter()
                .collect(),
            removed: removed.iter().map(|test| test.index).collect(),
            parents: list_declarations(&file.before)
                .filter(|declaration| declaration.kind == DeclarationKind::Test)
                .map(|declaration| declaration.parent)
                .collect(),
            remaining_tests: remaining_tests.collect(),
            added_case_literals: added_case_tokens()
                .filter(|token| token.is_literal())
                .map(TokenSpan::hash)
                .collect(),
            added_case_labels: added_case_tokens()
                .filter(|token| token.has_category(NodeCategory::StringLiteral))
                .map(|token| split_lowercase_words(token.content()))
                .collect(),
        }
    }

    fn report_test(&self, test: TestVersion<'a>) -> Option<GuardFinding> {
        let declaration = test.declaration();
        let is_container = |index: usize| {
            self.parents.contains(&index) && test.suite.declarations[index].assertions.is_empty()
        };
        if is_container(test.index)
            || self.removed.contains(&declaration.parent) && !is_container(declaration.parent)
        {
            return None;
        }
        let create_finding =
            |kind, detail: &str| Some(test.create_finding(kind, declaration.line, detail));
        let create_check_finding = |detail| {
            create_finding(FindingKind::TestGone, detail)
                .map(|finding| GuardFinding { class: FindingClass::Check, ..finding })
        };
        let count_occurrences =
            |suite: &TestSuite| suite.source.text.matches(declaration.name).count();
        if !test.is_enabled() {
            let was_ineffective = test.is_empty()
                || test
                    .suite
                    .effective_markers(test.index)
                    .any(|marker| marker.effect == MarkerEffect::Shadowed);
            create_check_finding("was skipped, and is now gone").filter(|_| !was_ineffective)
        } else if self
            .remaining_tests
            .contains(&(test.suite.get_name_path(test.index), declaration.fingerprint))
        {
            create_check_finding("is gone, and an identical test remains in this group")
        } else if test.is_commented_out() {
            create_finding(FindingKind::TestGone, "is commented out")
        } else if test.find_demoted_helper().is_some() {
            create_finding(FindingKind::TestGone, "is no longer a test that runners collect")
        } else if self.converted_to_cases.contains(&test.index)
            || self.matches_added_case(declaration)
        {
            create_finding(FindingKind::TestRenamed, "is gone, and a new row of a table is like it")
        } else if test.file.after.as_ref().is_some_and(|after| {
            after.source.first_error_line.is_some()
                && count_occurrences(after) >= count_occurrences(test.suite)
        }) {
            create_finding(FindingKind::ParseError, "cannot be found in a file that does not parse")
        } else {
            create_finding(FindingKind::TestGone, "is gone")
        }
    }

    /// Whether added table cases contain the title of `test`, a suffix of the title, or all of its
    /// two or more asserted literals.
    fn matches_added_case(&self, test: &Declaration) -> bool {
        let assertions: Vec<_> = test
            .assertions
            .iter()
            .flat_map(|assertion| NormalizedAssertion::from_assertion(*assertion))
            .collect();
        let values: FxHashSet<_> = assertions
            .iter()
            .flat_map(NormalizedAssertion::tokens)
            .filter(|token| token.is_literal() && token.text() != "nil")
            .map(TokenSpan::hash)
            .collect();
        let title = split_lowercase_words(test.name);
        let is_label = |start: usize| {
            (start == 0 || title.len() - start > 1)
                && self.added_case_labels.contains(&title[start..])
        };
        (0..title.len()).any(is_label)
            || values.len() > 1 && values.is_subset(&self.added_case_literals)
    }
}
