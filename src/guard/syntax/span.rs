//! A sequence of tokens. Conditions and operands are read from tokens, so that macro arguments work
//! too.

use std::ops::Range;

use super::text::strip_quotes;
use super::tree::{NodeCategory, ParsedSource, SyntaxNode, TokenData};

#[derive(Clone, Copy)]
pub(crate) struct TokenSpan<'a> {
    source: &'a ParsedSource,
    start: u32,
    end: u32,
}

impl<'a> TokenSpan<'a> {
    pub(super) fn new(source: &'a ParsedSource, Range { start, end }: Range<u32>) -> Self {
        Self { source, start, end }
    }

    pub(crate) fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub(crate) fn text(self) -> &'a str {
        let ends = self.data().first().zip(self.data().last());
        ends.map_or("", |(first, last)| self.source.slice(first.bytes.start..last.bytes.end))
    }

    /// Its text, or what is between the quotes if it is one string.
    pub(crate) fn content(self) -> &'a str {
        if self.has_category(NodeCategory::StringLiteral) {
            strip_quotes(self.text())
        } else {
            self.text()
        }
    }

    pub(crate) fn line(self) -> usize {
        self.source.tokens.get(self.start as usize).map_or(1, |token| token.line as usize)
    }

    /// Each token, as a span of its own.
    pub(crate) fn tokens(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.start..self.end).map(move |start| Self { start, end: start + 1, ..self })
    }

    /// Returns the token at `index`, or an empty span.
    pub(crate) fn token_at(self, index: usize) -> Self {
        self.slice(index..index + 1)
    }

    pub(crate) fn last(self) -> Self {
        self.slice_from(self.len().saturating_sub(1))
    }

    /// The token that follows it in the file, or an empty span.
    pub(crate) fn next(self) -> Self {
        Self { start: self.end, end: (self.end + 1).min(self.source.tokens.len() as u32), ..self }
    }

    /// The token before it in the file, or an empty span.
    pub(crate) fn previous(self) -> Self {
        Self { start: self.start.saturating_sub(1), end: self.start, ..self }
    }

    pub(crate) fn slice_from(self, index: usize) -> Self {
        self.slice(index..self.len().max(index))
    }

    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        let to_token_index = |index: usize| self.start + index.min(self.len()) as u32;
        Self { start: to_token_index(range.start), end: to_token_index(range.end), ..self }
    }

    /// From its start to the end of a later span.
    pub(crate) fn extend_through(self, later: Self) -> Self {
        Self { end: later.end.max(self.start), ..self }
    }

    /// Whether it is one token with this role.
    pub(crate) fn has_category(self, category: NodeCategory) -> bool {
        matches!(self.data(), [token] if self.source.nodes[token.node as usize].category == category)
    }

    pub(crate) fn is_literal(self) -> bool {
        self.has_category(NodeCategory::StringLiteral) || self.has_category(NodeCategory::Constant)
    }

    /// Whether any of its tokens is this one.
    pub(crate) fn contains_token(self, text: &str) -> bool {
        self.tokens().any(|token| token.text() == text)
    }

    /// The same for two spans that differ only in layout, quotes, separators or grouping.
    pub(crate) fn hash(self) -> u64 {
        if let [token] = self.data() {
            return token.hash;
        }
        let significant_tokens =
            self.tokens().filter(|token| !matches!(token.text(), "," | ";" | "(" | ")"));
        significant_tokens.fold(0, |hash: u64, token| {
            hash.rotate_left(5).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ token.hash()
        })
    }

    /// The smallest node that holds it.
    pub(crate) fn enclosing_node(self) -> Option<SyntaxNode<'a>> {
        let first = SyntaxNode { source: self.source, index: self.data().first()?.node };
        std::iter::once(first)
            .chain(first.ancestors())
            .find(|node| node.data().tokens.end >= self.end)
    }

    pub(crate) fn is_closure(self) -> bool {
        self.enclosing_node().is_some_and(|node| node.category() == NodeCategory::Closure)
    }

    /// Without the parentheses around it.
    pub(crate) fn strip_parentheses(mut self) -> Self {
        // The limit keeps a thousand parentheses from taking a million steps.
        for _ in 0..8 {
            if self.token_at(0).text() != "(" || self.top_level_tokens().nth(1).is_some() {
                break;
            }
            self = self.slice(1..self.len().max(2) - 1);
        }
        self
    }

    /// Splits at each of `operators` that is outside all brackets.
    pub(crate) fn split(self, operators: &[&str]) -> Vec<Self> {
        let (mut segments, mut start) = (Vec::new(), 0);
        for (index, _) in
            self.top_level_tokens().filter(|(_, token)| operators.contains(&token.text()))
        {
            segments.push(self.slice(start..index));
            start = index + 1;
        }
        segments.push(self.slice_from(start));
        segments
    }

    /// The two sides of its comparison, and the operator between them.
    pub(crate) fn split_comparison(self) -> Option<(Self, Self, Self)> {
        let (index, _) = self.top_level_tokens().find(|(index, token)| match token.text() {
            "<" | ">" => token.is_spaced(),
            "==" | "!=" | "===" | "!==" | "<=" | ">=" | "=~" | "!~" | "instanceof" => true,
            "is" | "in" | "not" => *index > 0 && !token.has_category(NodeCategory::Name),
            _ => false,
        })?;
        let length = if matches!(
            (self.token_at(index).text(), self.token_at(index + 1).text()),
            ("is", "not") | ("not", "in")
        ) {
            2
        } else {
            1
        };
        Some((
            self.slice(0..index),
            self.slice(index..index + length),
            self.slice_from(index + length),
        ))
    }

    /// The name and value of `name = value` or `name: value`.
    pub(crate) fn as_named_argument(self) -> Option<(&'a str, Self)> {
        matches!(self.token_at(1).text(), "=" | ":" | "=>" if !self.is_closure())
            .then(|| (self.token_at(0).content(), self.slice_from(2)))
    }

    /// Returns the tokens outside all brackets, with their indices. An opening bracket is included.
    fn top_level_tokens(self) -> impl Iterator<Item = (usize, Self)> {
        let mut depth = 0;
        self.tokens().enumerate().filter(move |(_, token)| {
            let is_top_level = depth == 0;
            match token.text() {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            is_top_level
        })
    }

    /// Distinguishes `a < b` from `a<B>`.
    fn is_spaced(self) -> bool {
        let in_operator = self
            .enclosing_node()
            .and_then(SyntaxNode::parent)
            .is_some_and(|parent| parent.category() == NodeCategory::Operator);
        let end = self.previous().data().first().map(|token| token.bytes.end);
        in_operator || end != self.data().first().map(|token| token.bytes.start)
    }

    fn data(self) -> &'a [TokenData] {
        &self.source.tokens[self.start as usize..self.end as usize]
    }
}

impl<'a> SyntaxNode<'a> {
    pub(crate) fn span(self) -> TokenSpan<'a> {
        TokenSpan::new(self.source, self.data().tokens.clone())
    }

    pub(crate) fn text(self) -> &'a str {
        self.span().text()
    }

    pub(crate) fn line(self) -> usize {
        self.span().line()
    }

    /// What lies between its brackets, split at commas.
    pub(crate) fn split_items(self) -> Vec<TokenSpan<'a>> {
        let (mut items, mut current_item) = (Vec::new(), None::<TokenSpan>);
        for child in self.children().filter(|child| !child.span().is_empty()) {
            let punctuation = if child.is_named() { "" } else { child.text() };
            match punctuation {
                "," => items.extend(current_item.take()),
                "(" | ")" | "[" | "]" | "{" | "}" | "array" | "%w(" | "%i(" => {}
                _ if child.kind().starts_with("bare_") => items.push(child.span()),
                _ => {
                    current_item =
                        Some(current_item.unwrap_or(child.span()).extend_through(child.span()))
                }
            }
        }
        items.extend(current_item);
        items
    }
}
