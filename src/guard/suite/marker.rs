//! Markers that stop a test from running or from failing.

use crate::guard::syntax::{NodeCategory, SourceComment, TokenSpan, hash_str};

/// Ordered from most to least severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MarkerEffect {
    Disabled,
    /// A later declaration takes its name.
    Shadowed,
    /// The runner does not collect it by default. A project may configure collection, so the test
    /// is assumed to run, and only adding this marker is reported.
    NotCollected,
    /// It is skipped under some condition.
    ConditionalSkip,
    /// It passes by failing.
    ExpectedFailure,
    /// It runs alone.
    Focus,
}

#[derive(Clone, Copy)]
pub(crate) struct TestMarker<'a> {
    pub effect: MarkerEffect,
    pub text: &'a str,
    pub line: usize,
    /// Equal for markers that differ only in their reason string.
    pub key: u64,
}

impl<'a> TestMarker<'a> {
    pub(crate) fn new(effect: MarkerEffect, span: TokenSpan<'a>) -> Self {
        let significant_tokens = span.tokens().filter(|token| {
            token.has_category(NodeCategory::Name) || token.has_category(NodeCategory::Constant)
        });
        let key = significant_tokens.fold(0, |hash: u64, token| hash.rotate_left(7) ^ token.hash());
        Self { effect, text: span.text(), line: span.line(), key }
    }

    pub(crate) fn from_comment(effect: MarkerEffect, comment: &SourceComment<'a>) -> Self {
        Self { effect, text: comment.text, line: comment.line, key: hash_str(comment.text.trim()) }
    }

    /// Creates the marker for a skip that applies when `condition` equals `skip_when`, or always if
    /// it is `None`.
    pub(crate) fn from_skip_condition(
        span: TokenSpan<'a>,
        condition: Option<TokenSpan<'a>>,
        skip_when: bool,
    ) -> Option<Self> {
        let Some(condition) = condition else {
            return Some(Self::new(MarkerEffect::Disabled, span));
        };
        match condition.evaluate_constant() {
            Some(truth) => (truth == skip_when).then(|| Self::new(MarkerEffect::Disabled, span)),
            None => Some(Self {
                key: hash_condition(condition) ^ u64::from(skip_when),
                ..Self::new(MarkerEffect::ConditionalSkip, span)
            }),
        }
    }

    /// Returns this marker as reached only under `condition`.
    pub(crate) fn with_condition(self, condition: TokenSpan<'a>) -> Self {
        match self.effect {
            MarkerEffect::Disabled => Self {
                effect: MarkerEffect::ConditionalSkip,
                key: hash_condition(condition) ^ 1,
                ..self
            },
            _ => self,
        }
    }
}

/// Ignores punctuation, and the `\` that PHP allows before a name.
fn hash_condition(condition: TokenSpan) -> u64 {
    let significant_tokens =
        condition.tokens().filter(|token| !matches!(token.text(), "\\" | "(" | ")" | ","));
    significant_tokens.fold(0, |hash: u64, token| hash.rotate_left(7) ^ token.hash())
}
