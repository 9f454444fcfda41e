//! Rust: `#[test]` and similar attributes anywhere in a crate, and project-defined test macros.

use std::borrow::Cow;

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, combine_conditions,
    extract_line_breaks, has_word, is_word_in_list,
};

pub(crate) struct Rust;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_rust::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "line_comment block_comment"),
        (NodeCategory::StringLiteral, "string_literal raw_string_literal char_literal"),
        (NodeCategory::Constant, "integer_literal float_literal"),
        (NodeCategory::Name, "identifier field_identifier type_identifier metavariable self"),
        (
            NodeCategory::Chain,
            "call_expression field_expression scoped_identifier macro_invocation generic_function await_expression try_expression",
        ),
        (NodeCategory::Arguments, "arguments"),
        (NodeCategory::TypeArguments, "type_arguments"),
        (NodeCategory::MacroTokens, "token_tree token_repetition"),
        (NodeCategory::List, "array_expression"),
        (NodeCategory::Binding, "let_declaration const_item static_item assignment_expression"),
        (NodeCategory::Block, "block source_file declaration_list"),
        (NodeCategory::Function, "function_item"),
        (NodeCategory::Closure, "closure_expression async_block"),
        (NodeCategory::If, "if_expression"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "match_arm"),
        (NodeCategory::Loop, "for_expression while_expression loop_expression"),
        (NodeCategory::Return, "return_expression"),
        (NodeCategory::Jump, "break_expression continue_expression"),
],
).with_patch(|text| text.replace("str![", "stx!["));

impl Language for Rust {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, _path: &FilePath) -> Option<CollectionConfidence> {
        Some(CollectionConfidence::Possible)
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let (keyword, name, body) = match node.kind() {
            "function_item" => ("fn", node.find_field("name")?, node.find_field("body")),
            "mod_item" => ("mod", node.find_field("name")?, node.find_field("body")),
            "macro_definition" => ("macro", node.find_field("name")?, Some(node)),
            "token_tree" if node.span().token_at(0).text() == "{" => {
                let (keyword, name) = find_item_in_macro(node)?;
                (keyword, name, Some(node))
            }
            "inner_attribute_item" => {
                return Some(Declaration::from_markers(
                    node.span(),
                    parse_attribute_marker(node.span()),
                ));
            }
            _ => return None,
        };
        let attributes = list_attributes(node);
        let is_test = attributes.iter().any(|attribute| is_test_attribute(*attribute));
        let in_test = suite.declarations[parent_index].kind == DeclarationKind::Test;
        let kind = match keyword {
            "mod" if body.is_none() => DeclarationKind::Include,
            "mod" => DeclarationKind::Group,
            _ if in_test => return None,
            "fn" if is_test => DeclarationKind::Test,
            _ => DeclarationKind::Helper,
        };
        // The guard ignores assertions in production code.
        let is_analyzed = kind != DeclarationKind::Helper
            || is_test_code(suite, parent_index)
            || keyword == "macro" && node.text().contains("test]");
        let mut declaration = Declaration::new(kind, name.span(), body.filter(|_| is_analyzed));
        for attribute in attributes.into_iter().filter(|_| kind != DeclarationKind::Helper) {
            declaration.markers.extend(parse_attribute_marker(attribute));
            match get_attribute_name(attribute) {
                "should_panic" => {
                    declaration.add_expected_outcome(get_attribute_content(attribute))
                }
                "case" | "test_case" => declaration.cases.push(attribute),
                "path" => declaration.name = attribute.last().previous().content(),
                _ => {}
            }
        }
        let values = node.find_field("parameters").into_iter().flat_map(SyntaxNode::descendants);
        let values = values.filter(|descendant| {
            descendant.kind() == "attribute" && descendant.text().starts_with("values")
        });
        declaration.cases.extend(
            values
                .filter_map(|attribute| attribute.find_field("arguments"))
                .flat_map(SyntaxNode::split_items),
        );
        Some(declaration)
    }

    /// Recognizes a macro invocation in item position that generates a test, as in `my_test!(name,
    /// …);`.
    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        if node.kind() != "macro_invocation"
            || !matches!(
                suite.declarations[parent_index].kind,
                DeclarationKind::File | DeclarationKind::Group
            )
        {
            return None;
        }
        let (name, input) = (chain.last().name, chain.last().arguments?);
        let declares_items = input.children().any(|token| {
            matches!(token.text(), "fn" | "mod" | "struct" | "impl" | "static" | "use")
                && token.span().next().text() != "("
        });
        let generates_tests = has_word(name, "test tests")
            || name.ends_with("test")
            || suite
                .find_helper(name)
                .and_then(|helper| helper.body)
                .is_some_and(|body| body.text().contains("test]"));
        let title = input
            .named_children()
            .find(|child| child.category() == NodeCategory::Name)
            .map(SyntaxNode::span);
        let has_title = title.is_some_and(|span| {
            !span.text().contains(char::is_uppercase)
                && matches!(span.next().text(), "," | ":" | "=>")
        });
        if declares_items
            || !(generates_tests
                || has_title
                    && is_test_code(suite, parent_index)
                    && suite.find_helper(name).is_none())
        {
            return None;
        }
        let cases = input.split_items();
        let is_table =
            cases.len() > 1 && cases.iter().all(|case| case.as_named_argument().is_some());
        let title = title
            .filter(|_| !is_table)
            .map(|span| if span.text() == "name" { span.next().next() } else { span });
        let mut declaration = Declaration::new(
            DeclarationKind::Test,
            title.unwrap_or(chain.last().node.span()),
            Some(input),
        );
        let has_code = input.text().contains("assert") || input.span().contains_token("|");
        if is_table {
            declaration.cases = cases;
        } else if !has_code {
            declaration.cases.push(input.span());
        }
        let inner_attributes =
            input.children().filter(|token| token.text() == "#").filter_map(|token| {
                Some(
                    token
                        .span()
                        .extend_through(token.span().next().enclosing_node()?.parent()?.span()),
                )
            });
        let outer_attributes = list_attributes(
            node.parent().filter(|parent| parent.kind() == "expression_statement").unwrap_or(node),
        );
        declaration
            .markers
            .extend(inner_attributes.chain(outer_attributes).filter_map(parse_attribute_marker));
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        let is_exit = chain.link_names().ends_with(&["process", "exit"])
            && chain.last().get_argument(0)?.text() == "0";
        is_exit.then(|| TestMarker::new(MarkerEffect::Disabled, node.span()))
    }

    fn find_statement_condition<'a>(
        &self,
        statement: SyntaxNode<'a>,
    ) -> Option<(TokenSpan<'a>, MarkerEffect)> {
        let to_condition = |attribute| Some((attribute, parse_attribute_marker(attribute)?.effect));
        list_attributes(statement)
            .into_iter()
            .filter_map(to_condition)
            .min_by_key(|condition| condition.1)
    }

    /// Assumes that items start and end in the first column. Before the first test, keeps only
    /// crate-level `cfg` attributes and module declarations.
    fn extract_test_code<'a>(&self, path: &str, text: &'a str) -> Cow<'a, str> {
        if is_test_file(path) {
            return text.into();
        }
        let (mut output, mut start, mut end, mut keep_item) = (String::new(), 0, 0, false);
        for line_end in
            memchr::memchr_iter(b'\n', text.as_bytes()).map(|offset| offset + 1).chain([text.len()])
        {
            let line = &text[std::mem::replace(&mut end, line_end)..line_end];
            let code = line.trim_ascii();
            let is_comment = code.starts_with("//");
            if !is_comment && is_test_declaration(code) {
                return (output + &text[start..]).into();
            }
            let is_top_level = !line.starts_with([' ', '\t']);
            keep_item |= is_top_level
                && !is_comment
                && (code.starts_with("#![cfg") || code.ends_with(';') && code.contains("mod "));
            let ends_item = code.ends_with(['}', ';']) && !is_comment
                || code.starts_with("#![") && code.ends_with(']')
                || is_comment && end - start == line.len();
            if is_top_level && ends_item {
                let item = &text[start..end];
                if keep_item {
                    output += item
                } else {
                    output += &extract_line_breaks(item)
                }
                (start, keep_item) = (end, false);
            }
        }
        output.into()
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let is_modifier =
            |word: &&str| word.starts_with("pub") || matches!(*word, "async" | "unsafe" | "const");
        match line.split([' ', '<']).find(|word| !is_modifier(word))? {
            "fn" => Some(BlockKind::Function),
            "mod" if line.ends_with('{') => Some(BlockKind::Group),
            "impl" | "struct" | "enum" | "trait" => Some(BlockKind::Group),
            // A project-defined test macro whose body is a closure.
            call if call.contains("test!(") && line.ends_with("| {") => Some(BlockKind::Test),
            _ => None,
        }
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, MultiLine, Raw};
        &[
            Comment("//"),
            Raw("/*", "*/"),
            Raw("r###\"", "\"###"),
            Raw("r##\"", "\"##"),
            Raw("r#\"", "\"#"),
            Raw("r\"", "\""),
            Raw("'\"", "'"),
            Raw("'\\\"", "'"),
            MultiLine("\""),
        ]
    }
}

/// Whether the line `code` opens a test, a test module or a test macro.
fn is_test_declaration(code: &str) -> bool {
    let mentions_test = || code.contains("test");
    if let Some(attribute) = code.strip_prefix("#[") {
        let name = attribute.split(['(', ']']).next().unwrap_or_default();
        return name.contains("test")
            || name.ends_with("quickcheck")
            || name == "cfg_attr" && code.ends_with("test)]");
    }
    let is_module = code.ends_with('{') && code.contains("mod ");
    (is_module
        || code
            .split_once('!')
            .is_some_and(|(name, _)| name.contains("test") && !name.contains(' ')))
        && mentions_test()
}

fn is_test_file(path: &str) -> bool {
    let path = FilePath::new(path);
    path.is_under("test tests testsuite") || has_word(path.stem, "test tests")
}

fn is_test_code(suite: &TestSuite, parent_index: usize) -> bool {
    is_test_file(suite.path)
        || suite
            .self_and_ancestors(parent_index)
            .any(|index| has_word(suite.declarations[index].name, "test tests"))
}

/// Returns the keyword and name of the `fn` or `mod` that `body` belongs to, inside a macro's
/// input.
fn find_item_in_macro(body: SyntaxNode<'_>) -> Option<(&str, SyntaxNode<'_>)> {
    let header: Vec<_> = list_header_tokens(body).collect();
    let item = header.windows(2).find(|pair| {
        matches!(pair[1].text(), "fn" | "mod") && pair[0].category() == NodeCategory::Name
    })?;
    Some((item[1].text(), item[0]))
}

fn list_header_tokens(body: SyntaxNode) -> impl Iterator<Item = SyntaxNode> {
    body.preceding_siblings()
        .take(64)
        .take_while(|sibling| !matches!(sibling.span().token_at(0).text(), ";" | "{"))
}

/// Lists the attributes of `item`, each spanning from its `#` to its `]`.
fn list_attributes(item: SyntaxNode) -> Vec<TokenSpan> {
    if item.category() == NodeCategory::MacroTokens {
        let brackets = list_header_tokens(item)
            .map(SyntaxNode::span)
            .filter(|span| span.previous().text() == "#");
        return brackets.map(|span| span.previous().extend_through(span)).collect();
    }
    item.preceding_siblings()
        .take_while(|sibling| sibling.kind() == "attribute_item")
        .map(SyntaxNode::span)
        .collect()
}

fn get_attribute_content(attribute: TokenSpan) -> TokenSpan {
    attribute
        .slice(2 + usize::from(attribute.token_at(1).text() == "!")..attribute.len().max(4) - 1)
}

/// Returns the last segment of the attribute's path: `test` for `#[tokio::test(…)]`.
fn get_attribute_name(attribute: TokenSpan<'_>) -> &str {
    get_attribute_content(attribute)
        .tokens()
        .map(TokenSpan::text)
        .take_while(|token| !matches!(*token, "(" | "="))
        .last()
        .unwrap_or_default()
}

fn is_test_attribute(attribute: TokenSpan) -> bool {
    match get_attribute_name(attribute) {
        "cfg_attr" => get_attribute_content(attribute)
            .slice_from(1)
            .strip_parentheses()
            .split(&[","])
            .iter()
            .skip(1)
            .any(|argument| {
                argument.tokens().any(|argument| {
                    argument.text().ends_with("test") && argument.has_category(NodeCategory::Name)
                })
            }),
        name => {
            name.ends_with("test") && name != "traced_test"
                || is_word_in_list(name, "test_case test_matrix quickcheck apply")
        }
    }
}

fn parse_attribute_marker(attribute: TokenSpan) -> Option<TestMarker> {
    let arguments =
        get_attribute_content(attribute).slice_from(1).strip_parentheses().split(&[","]);
    let is_skipped = match get_attribute_name(attribute) {
        "ignore" => Some(true),
        "cfg" => evaluate_cfg(arguments[0], 8).map(|is_enabled| !is_enabled),
        "cfg_attr"
            if arguments[1..].iter().any(|argument| argument.token_at(0).text() == "ignore") =>
        {
            evaluate_cfg(arguments[0], 8)
        }
        _ => Some(false),
    };
    let effect = is_skipped.map_or(Some(MarkerEffect::ConditionalSkip), |is_skipped| {
        is_skipped.then_some(MarkerEffect::Disabled)
    })?;
    Some(TestMarker { key: arguments[0].hash(), ..TestMarker::new(effect, attribute) })
}

/// Returns the value of a `cfg` `predicate` if it is the same in every test build.
fn evaluate_cfg(predicate: TokenSpan, remaining_depth: u8) -> Option<bool> {
    let remaining_depth = remaining_depth.checked_sub(1)?;
    let operands = predicate.slice_from(1).strip_parentheses().split(&[","]);
    let mut values = operands
        .iter()
        .filter(|operand| !operand.is_empty())
        .map(|operand| evaluate_cfg(*operand, remaining_depth));
    match predicate.token_at(0).text() {
        "test" | "true" => Some(true),
        "false" | "FALSE" => Some(false),
        "not" => values.next()?.map(|value| !value),
        "any" => combine_conditions(values, true),
        "all" => combine_conditions(values, false),
        _ => None,
    }
}
