//! One version of a test, with the file that it is in.

use super::file_versions::FileVersions;
use super::similarity::{self, TokenSet};
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::suite::{Declaration, NormalizedAssertion, TestSuite};
use crate::guard::syntax::{NodeCategory, TokenSpan, hash_str, is_word_in_list, split_words};

/// First words of identifiers that nearly every test contains.
const COMMON_NAME_PREFIXES: &str =
    "assert expect to should be self this t testing fatal fatalf errorf require eq";

/// One version of a test, or of another declaration.
#[derive(Clone, Copy)]
pub(crate) struct TestVersion<'a> {
    pub file: &'a FileVersions<'a>,
    pub suite: &'a TestSuite<'a>,
    pub index: usize,
}

impl<'a> TestVersion<'a> {
    pub(crate) fn declaration(self) -> &'a Declaration<'a> {
        &self.suite.declarations[self.index]
    }

    pub(crate) fn is_enabled(self) -> bool {
        self.suite.is_enabled(self.index)
    }

    pub(crate) fn qualified_name(self) -> String {
        self.suite.get_name_path(self.index).join("::")
    }

    pub(crate) fn create_finding(
        self,
        kind: FindingKind,
        line: usize,
        detail: impl Into<String>,
    ) -> GuardFinding {
        let test = Some(self.qualified_name()).filter(|name| !name.is_empty());
        GuardFinding { test, ..GuardFinding::new(kind, self.file.path, line, detail) }
    }

    /// Creates a finding about `new`. It is reported in the old file, which specs and waivers
    /// cover.
    pub(crate) fn create_finding_at(
        self,
        new: Self,
        kind: FindingKind,
        line: usize,
        detail: &str,
    ) -> GuardFinding {
        if self.file.path == new.file.path {
            return new.create_finding(kind, line, detail);
        }
        self.create_finding(
            kind,
            self.declaration().line,
            format!("{detail}, in {}:{line}", new.file.path),
        )
    }

    /// Returns the names and literals that distinguish the body from others.
    pub(crate) fn collect_body_tokens(self) -> TokenSet {
        similarity::build_token_set(self.hash_distinctive_tokens())
    }

    pub(crate) fn collect_all_tokens(self) -> TokenSet {
        similarity::build_token_set(
            self.hash_distinctive_tokens()
                .chain(self.split_title_words().map(|word| hash_str(&word.to_lowercase()))),
        )
    }

    pub(crate) fn split_title_words(self) -> impl Iterator<Item = &'a str> {
        split_words(self.declaration().name).filter(|word| !is_word_in_list(word, "test should it"))
    }

    /// Whether it does nothing that could fail.
    pub(crate) fn is_empty(self) -> bool {
        let declaration = self.declaration();
        !declaration.has_other_calls
            && declaration.cases.is_empty()
            && declaration
                .assertions
                .iter()
                .flat_map(|assertion| NormalizedAssertion::from_assertion(*assertion))
                .all(|assertion| assertion.is_vacuous())
    }

    /// Returns the helper that has this test's name or body in the new version, if nothing calls
    /// it.
    pub(crate) fn find_demoted_helper(self) -> Option<&'a Declaration<'a>> {
        let after = self.file.after.as_ref()?;
        let helper = after
            .find_helper(self.declaration().name)
            .or_else(|| after.find_helper_with_same_body(self.declaration()))?;
        (after.source.text.matches(helper.name).count() == 1).then_some(helper)
    }

    pub(crate) fn is_commented_out(self) -> bool {
        self.file.is_in_new_comment(self.declaration().name)
    }

    fn hash_distinctive_tokens(self) -> impl Iterator<Item = u64> {
        let is_common_name = |name| {
            split_words(name).next().is_some_and(|word| is_word_in_list(word, COMMON_NAME_PREFIXES))
        };
        self.declaration()
            .tokens()
            .filter(move |token| {
                token.is_literal()
                    || token.has_category(NodeCategory::Name) && !is_common_name(token.text())
            })
            .map(TokenSpan::hash)
    }
}
