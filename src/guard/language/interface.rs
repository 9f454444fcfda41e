//! The trait that each supported language implements.

use std::borrow::Cow;

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use crate::guard::suite::{Declaration, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, Grammar, LiteralSyntax, ParsedSource, SyntaxNode, TokenSpan,
};

pub(crate) trait Language: Sync {
    fn grammar(&self) -> &Grammar;

    /// Returns how likely test runners are to collect `path`, or `None` if they do not.
    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence>;

    /// Returns the declaration that `node` makes inside the declaration at `parent_index`.
    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>>;

    /// Returns the declaration that a call such as `it("…", …)` makes.
    fn parse_call_declaration<'a>(
        &self,
        _node: SyntaxNode<'a>,
        _chain: &CallChain<'a>,
        _suite: &TestSuite<'a>,
        _parent_index: usize,
    ) -> Option<Declaration<'a>> {
        None
    }

    /// Returns the marker that a call such as `t.Skip()` applies to its enclosing test.
    fn parse_skip_call<'a>(
        &self,
        _node: SyntaxNode<'a>,
        _chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        None
    }

    /// Returns the attribute that disables a statement, always or conditionally, with its effect.
    fn find_statement_condition<'a>(
        &self,
        _statement: SyntaxNode<'a>,
    ) -> Option<(TokenSpan<'a>, MarkerEffect)> {
        None
    }

    /// Lists the fixtures that the test with this body requests by name.
    fn list_fixtures<'a>(&self, _body: SyntaxNode<'a>) -> Vec<&'a str> {
        Vec::new()
    }

    /// Returns the markers that a file's path and comments apply to the whole file.
    fn collect_file_markers<'a>(
        &self,
        _path: &'a str,
        _source: &'a ParsedSource,
    ) -> Vec<TestMarker<'a>> {
        Vec::new()
    }

    /// Whether the function with this body is inaccessible from other files.
    fn is_private(&self, _body: SyntaxNode) -> bool {
        false
    }

    /// Replaces the production code in `text` with blank lines, for languages that keep tests in
    /// the same file.
    fn extract_test_code<'a>(&self, _path: &str, text: &'a str) -> Cow<'a, str> {
        text.into()
    }

    /// Returns the kind of block that `line`, given without indentation, unambiguously opens.
    fn classify_line(&self, line: &str) -> Option<BlockKind>;

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax];

    /// Whether function bodies are delimited by brackets.
    fn uses_bracketed_blocks(&self) -> bool {
        true
    }
}
