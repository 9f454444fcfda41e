//! The parsed file and its nodes.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// The language-independent category of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NodeCategory {
    #[default]
    Other,
    Comment,
    /// A string, a symbol or a pattern.
    StringLiteral,
    /// A number, `true`, `false` or a null literal.
    Constant,
    Name,
    /// A call or a member access, or something that only wraps one.
    Chain,
    Arguments,
    TypeArguments,
    /// The unparsed input of a macro.
    MacroTokens,
    List,
    /// Gives a name a value.
    Binding,
    Block,
    Function,
    Closure,
    If,
    /// A binary operator, which may skip its right side.
    Operator,
    /// One arm of a switch or a match.
    Arm,
    Loop,
    Catch,
    Return,
    /// `break` or `continue`.
    Jump,
    Throw,
    Assert,
    /// `#if`, `#else` or `#endif`, as a sibling of the code that it controls.
    Directive,
}

/// A parsed file.
pub(crate) struct ParsedSource {
    pub text: String,
    /// The line of the first syntax error.
    pub first_error_line: Option<usize>,
    /// The first line and the hash of each multi-line region that failed to parse.
    pub unparsed_regions: Vec<(usize, u64)>,
    /// The line of the first node that is nested deeper than `MAX_TREE_DEPTH`.
    pub too_deep_line: Option<usize>,
    pub(super) grammar: &'static GrammarTables,
    /// Parents before their children.
    pub(super) nodes: Vec<NodeData>,
    pub(super) tokens: Vec<TokenData>,
    pub(super) comments: Vec<TokenData>,
    /// For each name's hash, the nodes that bind it, in order.
    pub(super) bindings: FxHashMap<u64, Vec<u32>>,
}

pub(super) struct NodeData {
    pub kind: u16,
    pub field: u16,
    pub category: NodeCategory,
    pub is_named: bool,
    pub parent: u32,
    /// The sibling before it, or 0.
    pub previous: u32,
    /// The index of the first node after its descendants.
    pub end: u32,
    pub tokens: Range<u32>,
}

pub(super) struct TokenData {
    pub node: u32,
    pub line: u32,
    pub bytes: Range<u32>,
    pub hash: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct SyntaxNode<'a> {
    pub(super) source: &'a ParsedSource,
    pub(super) index: u32,
}

pub(crate) struct SourceComment<'a> {
    pub text: &'a str,
    pub line: usize,
}

impl ParsedSource {
    pub(crate) fn root(&self) -> SyntaxNode<'_> {
        SyntaxNode { source: self, index: 0 }
    }

    pub(crate) fn comments(&self) -> impl Iterator<Item = SourceComment<'_>> {
        self.comments.iter().map(|comment| self.build_comment(comment))
    }

    fn build_comment(&self, token: &TokenData) -> SourceComment<'_> {
        SourceComment { text: self.slice(token.bytes.clone()), line: token.line as usize }
    }

    pub(super) fn slice(&self, bytes: Range<u32>) -> &str {
        self.text.get(bytes.start as usize..bytes.end as usize).unwrap_or_default()
    }
}

impl<'a> SyntaxNode<'a> {
    pub(crate) fn source(self) -> &'a ParsedSource {
        self.source
    }

    /// The grammar's own name for it.
    pub(crate) fn kind(self) -> &'static str {
        self.source.grammar.kind_name(self.data().kind)
    }

    pub(crate) fn category(self) -> NodeCategory {
        self.data().category
    }

    /// Whether it is more than a keyword or punctuation.
    pub(crate) fn is_named(self) -> bool {
        self.data().is_named
    }

    pub(crate) fn parent(self) -> Option<Self> {
        (self.index > 0).then(|| self.node_at(self.data().parent))
    }

    pub(crate) fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |node| node.parent())
    }

    /// The siblings before it, nearest first.
    pub(crate) fn preceding_siblings(self) -> impl Iterator<Item = Self> {
        let get_previous = |node: &Self| {
            Some(node.data().previous).filter(|&index| index > 0).map(|index| node.node_at(index))
        };
        std::iter::successors(get_previous(&self), get_previous)
    }

    /// Its children, with keywords and punctuation.
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let node_within = move |index: u32| (index < self.data().end).then(|| self.node_at(index));
        std::iter::successors(node_within(self.index + 1), move |child| {
            node_within(child.data().end)
        })
    }

    /// Its children, without keywords and punctuation.
    pub(crate) fn named_children(self) -> impl Iterator<Item = Self> {
        self.children().filter(|child| child.is_named())
    }

    /// Itself and everything beneath it.
    pub(crate) fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index..self.data().end).map(move |index| self.node_at(index))
    }

    pub(crate) fn find_child(self, kind: &str) -> Option<Self> {
        self.children().find(|child| child.kind() == kind)
    }

    pub(crate) fn find_field(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.field_name() == name)
    }

    /// Its field name in its parent, or an empty string.
    pub(crate) fn field_name(self) -> &'static str {
        self.source.grammar.field_name(self.data().field)
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        (self.index..self.data().end).contains(&other.index)
    }

    /// The comment between it and the token before it.
    pub(crate) fn find_preceding_comment(self) -> Option<SourceComment<'a>> {
        let ParsedSource { tokens, comments, .. } = self.source;
        let first = self.data().tokens.start as usize;
        let start = tokens.get(first)?.bytes.start;
        let comment =
            comments[..comments.partition_point(|token| token.bytes.start < start)].last()?;
        let adjacent =
            tokens[..first].last().is_none_or(|token| token.bytes.end <= comment.bytes.start);
        adjacent.then(|| self.source.build_comment(comment))
    }

    /// Whether it is in statement position, so that its value is unused.
    pub(crate) fn is_statement(self) -> bool {
        use NodeCategory::{Arm, Block, Catch, Closure, If, Loop, Operator, Return, Throw};
        self.parent().is_some_and(|parent| match parent.category() {
            If | Loop | Arm => !matches!(self.field_name(), "condition" | "right" | "value"),
            Operator => self.field_name() == "right" && parent.is_statement(),
            Block | Catch | Closure | Return | Throw => true,
            _ => matches!(
                parent.kind(),
                "expression_statement"
                    | "function_body"
                    | "arrow_expression_clause"
                    | "else_clause"
            ),
        })
    }

    pub(super) fn node_at(self, index: u32) -> Self {
        Self { index, ..self }
    }

    pub(super) fn data(self) -> &'a NodeData {
        &self.source.nodes[self.index as usize]
    }
}

impl PartialEq for SyntaxNode<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && std::ptr::eq(self.source, other.source)
    }
}

/// A grammar's kinds and fields, by their ids.
pub(super) struct GrammarTables {
    pub kinds: Vec<(String, NodeCategory, bool)>,
    pub fields: Vec<String>,
}

impl GrammarTables {
    pub(crate) fn kind_name(&self, id: u16) -> &str {
        self.kinds.get(usize::from(id)).map_or("ERROR", |(name, ..)| name)
    }

    pub(crate) fn field_name(&self, id: u16) -> &str {
        &self.fields[usize::from(id)]
    }
}
