//! Matches each old test with its new version.

use std::hash::Hash;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::description::quote_code;
use super::file_versions::FileVersions;
use super::similarity::{self, MatchedPair};
use super::test_version::TestVersion;
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::suite::{DeclarationKind, TestSuite};

/// The minimum similarity at which a test with the same title in another group or file is the same
/// test.
const MIN_MOVED_SIMILARITY: f32 = 0.3;
/// The minimum similarity at which a test with another title is a rename of a removed test.
const MIN_RENAMED_SIMILARITY: f32 = 0.45;

/// The same threshold for bodies alone, because long, different titles lower the overall
/// similarity.
const MIN_BODY_SIMILARITY: f32 = 0.7;

#[derive(Default)]
pub(crate) struct TestMatches<'a> {
    /// Declarations that exist in both versions.
    pub matched: Vec<MatchedPair<TestVersion<'a>>>,
    pub removed: Vec<TestVersion<'a>>,
    added: Vec<TestVersion<'a>>,
}

impl<'a> TestMatches<'a> {
    /// Matches the declarations of `files` that kept their name, and stores the unmatched tests.
    pub(crate) fn add_files(&mut self, files: &'a [FileVersions<'a>]) {
        for matches in files.par_iter().map(Self::match_within_file).collect::<Vec<_>>() {
            self.matched.extend(matches.matched);
            self.removed.extend(matches.removed);
            self.added.extend(matches.added);
        }
        self.match_moved_tests();
    }

    /// Matches tests with the same title and a similar body, in any file.
    fn match_moved_tests(&mut self) {
        self.matched.extend(similarity::match_equal(&mut self.removed, &mut self.added, |test| {
            (test.declaration().name, test.declaration().fingerprint)
        }));
        self.match_by_key(
            |test| test.declaration().name,
            |removed, added| {
                similarity::match_similar(removed, added, TestVersion::collect_body_tokens, |_| {
                    MIN_MOVED_SIMILARITY
                })
            },
        );
    }

    /// Whether a removed test may still lack a counterpart among the files added so far.
    pub(crate) fn needs_more_candidates(&self) -> bool {
        let usable = self.added.iter().filter(|test| test.is_enabled() && !test.is_empty());
        self.removed.iter().any(|test| requires_similar_match(*test))
            || usable.take(self.removed.len()).count() < self.removed.len()
    }

    /// Matches removed tests with added ones, the most similar first. Returns one `check` finding
    /// for each pair.
    pub(crate) fn match_renamed_tests(&mut self) -> Vec<GuardFinding> {
        if self.removed.is_empty() {
            return Vec::new();
        }
        let mut removed_disabled: Vec<_> =
            self.removed.extract_if(.., |test| !test.is_enabled()).collect();
        let mut added_inactive: Vec<_> =
            self.added.extract_if(.., |test| !test.is_enabled() || test.is_empty()).collect();
        // An equal title of three or more words is sufficient.
        let mut tests_with_long_titles: Vec<_> =
            self.removed.extract_if(.., |test| test.split_title_words().count() >= 3).collect();
        let mut pairs =
            similarity::match_equal(&mut tests_with_long_titles, &mut self.added, |test| {
                test.declaration().name
            });
        self.removed.append(&mut tests_with_long_titles);
        pairs.extend(similarity::match_equal(&mut self.removed, &mut self.added, |test| {
            test.declaration().fingerprint
        }));

        pairs.extend(similarity::match_similar(
            &mut self.removed,
            &mut self.added,
            TestVersion::collect_all_tokens,
            |test| {
                if requires_similar_match(test) { MIN_RENAMED_SIMILARITY } else { 0.0 }
            },
        ));
        pairs.extend(similarity::match_similar(
            &mut self.removed,
            &mut self.added,
            TestVersion::collect_body_tokens,
            |_| MIN_BODY_SIMILARITY,
        ));
        let mut leniently_matched: Vec<_> =
            self.removed.extract_if(.., |test| !requires_similar_match(*test)).collect();
        let mut dissimilar_pairs =
            similarity::match_equal(&mut leniently_matched, &mut self.added, |test| test.file.path);
        dissimilar_pairs.extend(similarity::match_equal(
            &mut leniently_matched,
            &mut self.added,
            |_| (),
        ));
        pairs.extend(
            dissimilar_pairs.into_iter().map(|pair| MatchedPair { similarity: 0.0, ..pair }),
        );

        added_inactive.append(&mut self.added);
        similarity::match_similar(
            &mut removed_disabled,
            &mut added_inactive,
            TestVersion::collect_all_tokens,
            |_| MIN_RENAMED_SIMILARITY,
        );
        self.removed.extend(leniently_matched.into_iter().chain(removed_disabled));
        self.matched.extend(pairs.iter().filter(|pair| pair.similarity >= MIN_RENAMED_SIMILARITY));
        pairs.iter().map(create_rename_finding).collect()
    }

    fn match_within_file(file: &'a FileVersions<'a>) -> Self {
        let list_declarations = |suite: &'a Option<TestSuite<'a>>| {
            suite
                .iter()
                .flat_map(|suite| {
                    (0..suite.declarations.len()).map(move |index| TestVersion {
                        file,
                        suite,
                        index,
                    })
                })
                .collect()
        };
        let mut matches = Self {
            matched: Vec::new(),
            removed: list_declarations(&file.before),
            added: list_declarations(&file.after),
        };
        let get_qualified_name =
            |test: TestVersion<'a>| (test.declaration().kind, test.suite.get_name_path(test.index));
        // Among identical duplicates, match the one that runs.
        matches.matched =
            similarity::match_equal(&mut matches.removed, &mut matches.added, |test| {
                (get_qualified_name(test), test.declaration().fingerprint, test.is_enabled())
            });
        matches.match_by_key(get_qualified_name, |removed, added| {
            similarity::match_all(removed, added, TestVersion::collect_body_tokens)
        });
        matches.removed.retain(|test| test.declaration().kind == DeclarationKind::Test);
        matches.added.retain(|test| test.declaration().kind == DeclarationKind::Test);
        matches
    }

    /// Calls `match_group` on each group of declarations with an equal `key`.
    fn match_by_key<K: Eq + Hash>(
        &mut self,
        key: impl Fn(TestVersion<'a>) -> K,
        match_group: impl Fn(
            &mut Vec<TestVersion<'a>>,
            &mut Vec<TestVersion<'a>>,
        ) -> Vec<MatchedPair<TestVersion<'a>>>,
    ) {
        let (mut group_indices, mut groups) =
            (FxHashMap::default(), Vec::<[Vec<TestVersion>; 2]>::new());
        for (side, tests) in [&mut self.removed, &mut self.added].into_iter().enumerate() {
            for test in tests.drain(..) {
                let index = *group_indices.entry(key(test)).or_insert(groups.len());
                groups.resize_with(groups.len().max(index + 1), Default::default);
                groups[index][side].push(test);
            }
        }
        for [mut removed, mut added] in groups {
            self.matched.extend(match_group(&mut removed, &mut added));
            self.removed.extend(removed);
            self.added.extend(added);
        }
    }
}

/// Whether `test` may be matched only at `MIN_RENAMED_SIMILARITY` or above.
fn requires_similar_match(test: TestVersion) -> bool {
    test.file.is_deleted || test.find_demoted_helper().is_some() || test.is_commented_out()
}

fn create_rename_finding(
    &MatchedPair { old, new, similarity }: &MatchedPair<TestVersion>,
) -> GuardFinding {
    let location = if old.file.path == new.file.path {
        String::new()
    } else {
        format!(" in {}", new.file.path)
    };
    let successor = format!("{}{location}", quote_code(&new.qualified_name()));
    let detail = match similarity {
        _ if old.declaration().name == new.declaration().name => {
            format!("is rewritten as {successor}")
        }
        MIN_RENAMED_SIMILARITY.. => format!("is now {successor}"),
        _ => format!("is gone, and {successor} is new"),
    };
    old.create_finding(FindingKind::TestRenamed, old.declaration().line, detail)
}
