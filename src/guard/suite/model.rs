//! A file's declarations: its tests, groups and helpers.

use rustc_hash::FxHashMap;

use super::assertion::{Assertion, AssertionForm};
use super::marker::{MarkerEffect, TestMarker};
use super::table;
use crate::guard::syntax::{ParsedSource, SyntaxNode, TokenSpan};

pub(crate) struct TestSuite<'a> {
    pub path: &'a str,
    pub source: &'a ParsedSource,
    /// The file itself, then what it declares, in order.
    pub declarations: Vec<Declaration<'a>>,
    /// The index of each helper, by name.
    pub helpers: FxHashMap<&'a str, usize>,
    /// The index of each helper, by fingerprint.
    pub helpers_by_body: FxHashMap<u64, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum DeclarationKind {
    File,
    Group,
    Test,
    /// Runs before each test of its parent, which receives its markers.
    Setup,
    Helper,
    /// Includes another file in the suite, as `mod name;` does.
    Include,
}

/// A test, group, helper or other item that a file declares.
pub(crate) struct Declaration<'a> {
    pub kind: DeclarationKind,
    pub name: &'a str,
    pub line: usize,
    pub parent: usize,
    pub body: Option<SyntaxNode<'a>>,
    pub markers: Vec<TestMarker<'a>>,
    pub assertions: Vec<Assertion<'a>>,
    /// The cases of its tables.
    pub cases: Vec<TokenSpan<'a>>,
    /// Whether it shadows an earlier declaration with the same name.
    pub shadows_earlier: bool,
    /// Whether it calls anything but assertions.
    pub has_other_calls: bool,
    /// Equal for two declarations whose assertions are necessarily identical.
    pub fingerprint: u64,
}

impl<'a> TestSuite<'a> {
    /// Returns the indices of the tests in `declarations`.
    pub(crate) fn test_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.declarations.len())
            .filter(|&index| self.declarations[index].kind == DeclarationKind::Test)
    }

    /// Returns `index`, then the indices of the enclosing declarations.
    pub(crate) fn self_and_ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| {
            (index > 0).then(|| self.declarations[index].parent)
        })
    }

    /// Returns the names of the enclosing groups, then the declaration's own name.
    pub(crate) fn get_name_path(&self, index: usize) -> Vec<&'a str> {
        let mut names: Vec<_> =
            self.self_and_ancestors(index).map(|index| self.declarations[index].name).collect();
        names.pop();
        names.reverse();
        names
    }

    /// Returns the markers of a declaration and of all enclosing declarations.
    pub(crate) fn effective_markers(&self, index: usize) -> impl Iterator<Item = &TestMarker<'a>> {
        self.self_and_ancestors(index).flat_map(|index| &self.declarations[index].markers)
    }

    pub(crate) fn is_enabled(&self, index: usize) -> bool {
        !self
            .effective_markers(index)
            .any(|marker| matches!(marker.effect, MarkerEffect::Disabled | MarkerEffect::Shadowed))
    }

    pub(crate) fn find_helper(&self, name: &str) -> Option<&Declaration<'a>> {
        self.helpers.get(name).map(|&index| &self.declarations[index])
    }

    /// The helper that has the same body as a test.
    pub(crate) fn find_helper_with_same_body(
        &self,
        test: &Declaration,
    ) -> Option<&Declaration<'a>> {
        self.helpers_by_body.get(&test.fingerprint).map(|&index| &self.declarations[index])
    }
}

impl<'a> Declaration<'a> {
    pub(crate) fn new(
        kind: DeclarationKind,
        name: TokenSpan<'a>,
        body: Option<SyntaxNode<'a>>,
    ) -> Self {
        Self {
            kind,
            name: name.content(),
            line: name.line(),
            parent: 0,
            body,
            markers: Vec::new(),
            assertions: Vec::new(),
            cases: Vec::new(),
            shadows_earlier: false,
            has_other_calls: false,
            fingerprint: 0,
        }
    }

    /// Creates the declaration for a statement that adds `markers` to its enclosing group or file.
    pub(crate) fn from_markers(
        span: TokenSpan<'a>,
        markers: impl IntoIterator<Item = TestMarker<'a>>,
    ) -> Self {
        Self {
            markers: markers.into_iter().collect(),
            ..Self::new(DeclarationKind::Setup, span.token_at(0), None)
        }
    }

    pub(crate) fn add_marker(&mut self, effect: MarkerEffect, span: TokenSpan<'a>) {
        self.markers.push(TestMarker::new(effect, span));
    }

    /// Adds the cases of the table that an expression gives.
    pub(crate) fn add_table(&mut self, table: TokenSpan<'a>) {
        if table::is_empty(table) {
            self.add_marker(MarkerEffect::Disabled, table);
        } else if table::is_filtered(table) {
            self.add_marker(MarkerEffect::ConditionalSkip, table);
        }
        self.cases.extend(table::extract_cases(table).unwrap_or_default());
    }

    /// Adds an outcome that an attribute expects, such as an exception.
    pub(crate) fn add_expected_outcome(&mut self, attribute: TokenSpan<'a>) {
        self.assertions.push(Assertion::new(attribute, AssertionForm::Outcome));
        self.add_marker(MarkerEffect::ExpectedFailure, attribute.token_at(0));
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = TokenSpan<'a>> {
        let body = self.body.into_iter().map(SyntaxNode::span);
        body.chain(self.cases.iter().copied()).flat_map(TokenSpan::tokens)
    }

    pub(crate) fn compute_fingerprint(&self) -> u64 {
        let hash_definition = |token: TokenSpan| {
            token.is_value_name().then(|| token.find_definition().map(TokenSpan::hash))?
        };
        let constants = self
            .assertions
            .iter()
            .flat_map(|assertion| assertion.span.tokens())
            .filter_map(hash_definition);
        // The fingerprint of a group or file excludes its body, which holds its tests.
        let body = self
            .body
            .filter(|_| !matches!(self.kind, DeclarationKind::File | DeclarationKind::Group));
        let assertions = self
            .assertions
            .iter()
            .map(|assertion| assertion.span.hash() ^ assertion.reachability.to_bits());
        let hashes =
            body.map(|body| body.span().hash()).into_iter().chain(assertions).chain(constants);
        hashes.fold(0, |combined: u64, hash| combined.rotate_left(7) ^ hash)
    }
}
