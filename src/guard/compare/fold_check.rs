//! Checks whether folded versions produce the same findings as the unfolded ones would.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::block_scanner::split_identifiers;
use super::fold::{ASSERTING_PLACEHOLDER, PLAIN_PLACEHOLDER};
use crate::guard::language::Language;
use crate::guard::suite::{DeclarationKind, TestSuite};
use crate::guard::syntax::{NodeCategory, ParsedSource, SyntaxNode, TokenSpan};

/// What a second parse must include.
pub(crate) enum ReparseScope<'a> {
    /// Every test: an outside change affects a folded sequence, or these names that it uses have
    /// changed.
    Tests(FxHashSet<&'a str>),
    WholeFile,
}

/// The number of bindings through which a changed value is propagated.
const MAX_DEPENDENCY_DEPTH: usize = 8;

/// Returns `None` if the folded parse is sufficient. `text` is the old version before folding.
pub(crate) fn find_reparse_scope<'a>(
    language: &dyn Language,
    before: &TestSuite<'a>,
    after: &TestSuite<'a>,
    text: &str,
) -> Option<ReparseScope<'a>> {
    let [old_tests, new_tests] = [before, after].map(|suite| {
        let declarations = suite.declarations.iter().enumerate().filter(|(_, declaration)| {
            declaration
                .assertions
                .iter()
                .any(|assertion| assertion.span.text().starts_with(ASSERTING_PLACEHOLDER))
        });
        let list_markers = |index| {
            suite
                .effective_markers(index)
                .map(|marker| (marker.effect, marker.key))
                .collect::<Vec<_>>()
        };
        let mut folded_tests: Vec<_> = declarations
            .map(|(index, declaration)| {
                ((declaration.fingerprint, declaration.kind), list_markers(index))
            })
            .collect();
        folded_tests.sort_unstable();
        folded_tests
    });
    let errors = [before, after].map(|suite| suite.source.first_error_line.is_some());
    // Without brackets to validate block boundaries, a parse error may come from a wrong fold.
    if errors[0] != errors[1]
        || errors[0] && !language.uses_bracketed_blocks()
        || old_tests.iter().map(|test| test.0).ne(new_tests.iter().map(|test| test.0))
        || has_new_helper_marker(before, after, text)
    {
        return Some(ReparseScope::WholeFile);
    }
    let changed = find_changed_bindings([before.source, after.source]);
    let count_uses =
        |text: &str| split_identifiers(text).filter(|name| changed.contains(name)).count();
    let is_hidden = !changed.is_empty() && count_uses(text) > count_uses(&before.source.text);
    (old_tests != new_tests || is_hidden).then_some(ReparseScope::Tests(changed))
}

/// A helper or a fixture that gains a skip affects every test that uses it, folded or not.
fn has_new_helper_marker<'a>(before: &TestSuite<'a>, after: &TestSuite<'a>, text: &str) -> bool {
    let [old_markers, new_markers] = [before, after].map(|suite| {
        let helpers = suite
            .declarations
            .iter()
            .filter(|declaration| declaration.kind == DeclarationKind::Helper);
        let markers = helpers.flat_map(|declaration| {
            declaration.markers.iter().map(|marker| (declaration.name, marker.effect, marker.key))
        });
        markers.collect::<BTreeSet<_>>()
    });
    let marked_helpers: FxHashSet<_> =
        new_markers.difference(&old_markers).map(|(name, ..)| *name).collect();
    !marked_helpers.is_empty() && split_identifiers(text).any(|name| marked_helpers.contains(name))
}

/// Returns the names of the changed tables, constants, flags and aliases that are visible to a
/// folded test.
fn find_changed_bindings(sources: [&ParsedSource; 2]) -> FxHashSet<&str> {
    let [before, after] = sources.map(list_visible_bindings);
    let [old_hashes, new_hashes] = [&before, &after]
        .map(|bindings| bindings.iter().map(|binding| binding.hash).collect::<FxHashSet<_>>());
    let differing = before.iter().chain(&after).filter(|binding| {
        !old_hashes.contains(&binding.hash) || !new_hashes.contains(&binding.hash)
    });
    let mut changed: FxHashSet<_> = differing.map(|binding| binding.name).collect();
    let mut remaining = before;
    for _ in 0..MAX_DEPENDENCY_DEPTH {
        let uses_changed_value = |binding: &mut HashedBinding| {
            binding.value.tokens().any(|token| changed.contains(token.text()))
        };
        let dependents: Vec<_> =
            remaining.extract_if(.., uses_changed_value).map(|binding| binding.name).collect();
        if dependents.is_empty() {
            break;
        }
        changed.extend(dependents);
    }
    changed.into_iter().flat_map(split_identifiers).collect()
}

struct HashedBinding<'a> {
    name: &'a str,
    value: TokenSpan<'a>,
    hash: u64,
}

/// Returns the file-level bindings, and those of each function that contains folded code.
fn list_visible_bindings(source: &ParsedSource) -> Vec<HashedBinding<'_>> {
    let mut contains_placeholder = FxHashMap::default();
    let mut is_visible = |scope: SyntaxNode| {
        *contains_placeholder
            .entry(std::ptr::from_ref(scope.text()))
            .or_insert_with(|| scope.text().contains(PLAIN_PLACEHOLDER))
    };
    let bindings =
        source.root().descendants().filter(|node| node.category() == NodeCategory::Binding);
    let hash_binding = |node| {
        let (name, value) = SyntaxNode::as_binding(node).filter(|(name, _)| name.text() != "_")?;
        // A closure is a helper, so only its addition or removal counts here.
        let (value, hashed_span) =
            if value.is_closure() { (name, name) } else { (value, node.span()) };
        Some(HashedBinding { name: name.text(), value, hash: hashed_span.hash() })
    };
    bindings
        .filter(|node| node.find_enclosing_function().is_none_or(&mut is_visible))
        .filter_map(hash_binding)
        .collect()
}
