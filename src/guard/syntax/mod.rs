//! Syntax trees whose nodes have the same few categories in every language.
//!
//! A tree contains no comments or whitespace, and a string is one token whatever its quotes.

mod binding;
mod chain;
mod constant_condition;
mod edits;
mod logical_line;
mod parse;
mod span;
mod text;
mod tree;

pub(crate) use self::chain::{CallChain, ChainLink};
pub(crate) use self::constant_condition::combine_conditions;
pub(crate) use self::logical_line::{
    LiteralSyntax, LogicalLine, extract_line_breaks, split_logical_lines,
};
pub use self::parse::install_parser_allocator;
pub(crate) use self::parse::{Grammar, MAX_TREE_DEPTH};
pub(crate) use self::span::TokenSpan;
pub(crate) use self::text::{has_word, hash_str, is_word_in_list, split_words};
pub(crate) use self::tree::{NodeCategory, ParsedSource, SourceComment, SyntaxNode};
