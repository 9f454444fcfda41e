//! Resolves helper calls, fixtures and shadowing, once all declarations of the file are known.

use rustc_hash::FxHashMap;

use super::state::SuiteCollector;
use crate::guard::suite::{
    Assertion, AssertionForm, Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite,
};

/// The depth to which calls are followed from helper to helper.
pub(crate) const MAX_CALL_DEPTH: usize = 3;

impl<'a> SuiteCollector<'a> {
    pub(super) fn into_suite(mut self) -> TestSuite<'a> {
        self.resolve_helper_calls();
        self.resolve_fixtures();
        for (index, declaration) in self.suite.declarations.iter_mut().enumerate() {
            declaration.fingerprint = declaration.compute_fingerprint();
            if declaration.kind == DeclarationKind::Helper {
                self.suite.helpers_by_body.insert(declaration.fingerprint, index);
            }
        }
        let mut latest = FxHashMap::default();
        for index in 1..self.suite.declarations.len() {
            let Declaration { kind, name, parent, line, shadows_earlier, .. } =
                self.suite.declarations[index];
            if shadows_earlier && let Some(earlier) = latest.insert((parent, name), index) {
                let marker =
                    TestMarker { effect: MarkerEffect::Shadowed, text: name, line, key: 0 };
                self.suite.declarations[earlier].markers.push(marker);
            }
            let wrapper = &self.suite.declarations[parent];
            if matches!(kind, DeclarationKind::Test | DeclarationKind::Group)
                && wrapper.kind == DeclarationKind::Helper
                && index == parent + 1
                && self.is_never_called(wrapper)
            {
                let marker = TestMarker {
                    effect: MarkerEffect::NotCollected,
                    text: wrapper.name,
                    line: wrapper.line,
                    key: 0,
                };
                self.suite.declarations[parent].markers.push(marker);
            }
        }
        self.suite
    }

    /// A call to a helper that asserts is an assertion, and one to a helper that skips is a skip.
    fn resolve_helper_calls(&mut self) {
        let mut calls = std::mem::take(&mut self.calls);
        for (_, name, flow) in &calls {
            let markers = self
                .suite
                .find_helper(name)
                .map(|helper| helper.markers.clone())
                .unwrap_or_default();
            for marker in markers {
                self.record_marker(marker, flow);
            }
        }
        for _ in 0..MAX_CALL_DEPTH {
            // A helper that only checks its own errors is set-up code.
            let is_substantive = |assertion: &Assertion| {
                !assertion.span.contains_token("err")
                    && !matches!(assertion.form, AssertionForm::Failure)
            };
            let has_assertions = |name| {
                self.suite
                    .find_helper(name)
                    .is_some_and(|helper| helper.assertions.iter().any(is_substantive))
            };
            let asserting: Vec<_> =
                calls.extract_if(.., |(_, name, _)| has_assertions(*name)).collect();
            for (node, name, flow) in asserting {
                self.record_assertion(node.span(), AssertionForm::Helper(node, name), &flow);
            }
        }
    }

    /// A test that asks for a fixture that skips is skipped.
    fn resolve_fixtures(&mut self) {
        for index in self.suite.test_indices().collect::<Vec<_>>() {
            let Some(body) = self.suite.declarations[index].body else { continue };
            for name in self.language.list_fixtures(body) {
                let markers = self.suite.find_helper(name).map(|helper| helper.markers.clone());
                self.suite.declarations[index].markers.extend(markers.unwrap_or_default());
            }
        }
    }

    fn is_never_called(&self, helper: &Declaration) -> bool {
        helper.body.is_some_and(|body| self.language.is_private(body))
            && self
                .suite
                .source
                .root()
                .span()
                .tokens()
                .filter(|token| token.text() == helper.name)
                .count()
                == 1
    }
}
