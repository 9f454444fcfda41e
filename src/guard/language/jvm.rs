//! Java and Kotlin: JUnit 3 to 5, TestNG, kotlin.test and Kotest.

use super::block_kind::{BlockKind, classify_member_line};
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, ChainLink, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, has_word,
    is_word_in_list,
};

pub(crate) struct Jvm(Grammar);

pub(crate) static JAVA: Jvm = Jvm(Grammar::new(
    || tree_sitter_java::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "line_comment block_comment"),
        (NodeCategory::StringLiteral, "string_literal character_literal"),
        (
            NodeCategory::Constant,
            "decimal_integer_literal hex_integer_literal decimal_floating_point_literal",
        ),
        (NodeCategory::Name, "identifier type_identifier this"),
        (NodeCategory::Chain, "method_invocation field_access scoped_identifier"),
        (NodeCategory::Arguments, "argument_list annotation_argument_list"),
        (NodeCategory::TypeArguments, "type_arguments"),
        (NodeCategory::List, "array_initializer element_value_array_initializer"),
        (NodeCategory::Binding, "variable_declarator assignment_expression"),
        (NodeCategory::Block, "block"),
        (NodeCategory::Function, "method_declaration"),
        (NodeCategory::Closure, "lambda_expression"),
        (NodeCategory::If, "if_statement ternary_expression"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "switch_block_statement_group switch_rule"),
        (NodeCategory::Loop, "for_statement enhanced_for_statement while_statement"),
        (NodeCategory::Catch, "catch_clause"),
        (NodeCategory::Return, "return_statement"),
        (NodeCategory::Jump, "break_statement continue_statement"),
        (NodeCategory::Throw, "throw_statement"),
        (NodeCategory::Assert, "assert_statement"),
    ],
));

pub(crate) static KOTLIN: Jvm = Jvm(Grammar::new(
    || tree_sitter_kotlin_ng::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "line_comment block_comment"),
        (NodeCategory::StringLiteral, "string_literal multiline_string_literal character_literal"),
        (NodeCategory::Constant, "number_literal float_literal"),
        (NodeCategory::Name, "identifier this_expression"),
        (
            NodeCategory::Chain,
            "call_expression navigation_expression infix_expression constructor_invocation user_type annotated_lambda",
        ),
        (NodeCategory::Arguments, "value_arguments"),
        (NodeCategory::TypeArguments, "type_arguments"),
        (NodeCategory::List, "collection_literal"),
        (NodeCategory::Binding, "property_declaration assignment"),
        (NodeCategory::Block, "block"),
        (NodeCategory::Function, "function_declaration"),
        (NodeCategory::Closure, "lambda_literal anonymous_function"),
        (NodeCategory::If, "if_expression"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "when_entry"),
        (NodeCategory::Loop, "for_statement while_statement"),
        (NodeCategory::Catch, "catch_block"),
        (NodeCategory::Return, "return_expression"),
        (NodeCategory::Throw, "throw_expression"),
    ],
)
.with_patch(mask_unsupported_kotlin_syntax));

/// The grammar cannot parse Kotlin 2.2's `$$"…"`, and parses `in1` at the start of a line as `in`.
fn mask_unsupported_kotlin_syntax(text: &str) -> String {
    let mut patched = text.replace(" $$\"", "   \"").replace("($$\"", "(  \"");
    for start in memchr::memchr_iter(b'\n', text.as_bytes()).map(|offset| offset + 1) {
        let code = text[start..].trim_start_matches([' ', '\t']);
        let rest = code.trim_start_matches(|character: char| character.is_ascii_lowercase());
        if rest.len() < code.len()
            && rest.starts_with(|character: char| character.is_ascii_digit() || character == '_')
        {
            let offset = text.len() - code.len();
            patched.replace_range(offset..=offset, "x");
        }
    }
    patched
}

impl Language for Jvm {
    fn grammar(&self) -> &Grammar {
        &self.0
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        let has_test_name = path.stem_ends_with("Test Tests IT Spec")
            || path.stem.ends_with("TestCase")
            || path.stem_starts_with("Test");
        if path.directory.contains("src/main/") {
            return None;
        }
        path.classify_by_name(has_test_name)
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let is_in_container = matches!(
            suite.declarations[parent_index].kind,
            DeclarationKind::File | DeclarationKind::Group
        );
        let mut declaration = match node.kind() {
            "method_declaration" | "function_declaration" if is_in_container => parse_method(node)?,
            "class_declaration" | "object_declaration" | "interface_declaration"
                if is_in_container =>
            {
                parse_class(node)?
            }
            "file_annotation" => Declaration::from_markers(node.span(), []),
            _ => return None,
        };
        for (link, span) in list_annotations(node) {
            apply_annotation(link, span, &mut declaration);
        }
        Some(declaration)
    }

    /// Recognizes Kotest's `test("…") { }`, `"…" { }` and similar forms.
    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let (head, body) = (chain.first(), chain.last().block?);
        if suite.declarations[parent_index].kind != DeclarationKind::Group || !node.is_statement() {
            return None;
        }
        let base_name = head.name.strip_prefix('x').unwrap_or(head.name);
        let (kind, title) = match head.node.span() {
            title if title.has_category(NodeCategory::StringLiteral) => {
                (DeclarationKind::Test, title)
            }
            _ if is_word_in_list(base_name, "test it should then expect scenario") => {
                (DeclarationKind::Test, head.get_argument(0)?)
            }
            _ if is_word_in_list(base_name, "describe context given when `when` and feature") => {
                (DeclarationKind::Group, head.get_argument(0)?)
            }
            _ => return None,
        };
        let mut declaration = Declaration::new(kind, title, Some(body));
        if base_name != head.name && !head.node.span().has_category(NodeCategory::StringLiteral)
            || declaration.name.starts_with('!')
        {
            declaration.add_marker(MarkerEffect::Disabled, head.span());
        } else if declaration.name.starts_with("f:") {
            declaration.add_marker(MarkerEffect::Focus, head.span());
        }
        declaration.name = declaration.name.trim_start_matches('!').trim_start_matches("f:");
        let enabled_option = chain.find_link("config").and_then(|link| {
            Some((
                link,
                link.find_named_argument("enabled").or(link.find_named_argument("enabledIf"))?,
            ))
        });
        declaration.markers.extend(enabled_option.and_then(|(link, enabled)| {
            TestMarker::from_skip_condition(link.span(), Some(enabled), false)
        }));
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        let find_condition = || {
            chain
                .last()
                .list_arguments()
                .into_iter()
                .find(|argument| !argument.has_category(NodeCategory::StringLiteral))
        };
        match chain.link_names()[..] {
            _ if !chain.last().is_called() => None,
            [.., "assumeTrue" | "assumingThat"] => {
                TestMarker::from_skip_condition(node.span(), find_condition(), false)
            }
            [.., "assumeFalse"] => {
                TestMarker::from_skip_condition(node.span(), find_condition(), true)
            }
            ["abort"] | ["Assumptions", "abort"] => {
                Some(TestMarker::new(MarkerEffect::Disabled, node.span()))
            }
            ref names => names
                .iter()
                .any(|name| has_word(name, "assume"))
                .then(|| TestMarker::new(MarkerEffect::ConditionalSkip, node.span())),
        }
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let annotations = line
            .split_inclusive(' ')
            .take_while(|word| word.starts_with('@') && !word.contains('('));
        let (annotations, rest) = line.split_at(annotations.map(str::len).sum());
        let is_test = annotations.contains("Test") || rest.starts_with("public void test");
        classify_member_line(rest).map(|kind| {
            if kind == BlockKind::Group { kind } else { BlockKind::for_function(is_test) }
        })
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, Raw, SingleLine};
        &[
            Comment("//"),
            Raw("/*", "*/"),
            Raw("\"\"\"", "\"\"\""),
            SingleLine("\""),
            SingleLine("'"),
        ]
    }
}

fn parse_method(node: SyntaxNode) -> Option<Declaration> {
    let name = node.find_field("name")?.span();
    let class = node.ancestors().find(|ancestor| ancestor.kind() == "class_declaration");
    let names: Vec<_> = list_annotations(node).iter().map(|(link, _)| link.name).collect();
    let is_test = |name: &&str| {
        name.ends_with("Test") && !name.starts_with("Before") && !name.starts_with("After")
            || is_word_in_list(name, "TestFactory TestTemplate Theory Property")
    };
    let has_superclass = |class: SyntaxNode| {
        class.find_field("superclass").or(class.find_child("delegation_specifiers")).is_some()
    };
    let is_junit3 = || {
        name.text().starts_with("test")
            && name.next().next().text() == ")"
            && class.is_some_and(has_superclass)
            && !node.source().text.contains("@Test")
    };
    let in_testng_class = || {
        find_modifier(node, "public").is_some()
            && names.is_empty()
            && class
                .is_some_and(|item| list_annotations(item).iter().any(|item| item.0.name == "Test"))
    };
    let kind = if names.iter().any(is_test) || is_junit3() || in_testng_class() {
        DeclarationKind::Test
    } else if names.iter().any(|name| name.starts_with("Before")) || name.text() == "setUp" {
        DeclarationKind::Setup
    } else {
        DeclarationKind::Helper
    };
    let mut declaration =
        Declaration::new(kind, name, node.find_field("body").or(node.find_child("function_body")));
    declaration.name = declaration.name.trim_matches('`');
    if kind == DeclarationKind::Test
        && let Some(keyword) = find_modifier(node, "private").or(find_modifier(node, "static"))
    {
        declaration.add_marker(MarkerEffect::Disabled, keyword);
    }
    Some(declaration)
}

fn parse_class(node: SyntaxNode) -> Option<Declaration> {
    let name = node.find_field("name")?.span();
    let mut declaration = Declaration::new(DeclarationKind::Group, name, Some(node));
    let is_inner = node.ancestors().any(|ancestor| ancestor.kind() == "class_declaration")
        && (find_modifier(node, "inner").is_some()
            || node.find_field("body").is_some() && find_modifier(node, "static").is_none());
    let is_base = || {
        has_word(name.text(), "Abstract Base Contract")
            || node.source().text.matches(name.text()).count() > 1
    };
    if is_inner && list_annotations(node).is_empty() && !is_base()
        || find_modifier(node, "abstract").is_some() && !is_base()
    {
        declaration.add_marker(
            MarkerEffect::NotCollected,
            find_modifier(node, "abstract").unwrap_or(name.previous()).extend_through(name),
        );
    }
    Some(declaration)
}

fn find_modifier<'a>(node: SyntaxNode<'a>, keyword: &str) -> Option<TokenSpan<'a>> {
    node.find_child("modifiers")?
        .children()
        .map(SyntaxNode::span)
        .find(|span| span.text() == keyword)
}

fn list_annotations<'a>(node: SyntaxNode<'a>) -> Vec<(ChainLink<'a>, TokenSpan<'a>)> {
    let attached =
        node.find_child("modifiers").into_iter().flat_map(SyntaxNode::named_children).chain([node]);
    // Kotlin's grammar parses `@Name(…)` before a class as a separate expression.
    let detached = node
        .preceding_siblings()
        .take_while(|sibling| sibling.kind() == "annotated_expression")
        .flat_map(SyntaxNode::descendants);
    attached
        .chain(detached)
        .filter(|annotation| annotation.kind().ends_with("annotation"))
        .map(|annotation| (CallChain::from_node(annotation).last(), annotation.span()))
        .collect()
}

fn apply_annotation<'a>(
    link: ChainLink<'a>,
    span: TokenSpan<'a>,
    declaration: &mut Declaration<'a>,
) {
    match link.name {
        "Disabled" | "Ignore" | "Ignored" => declaration.add_marker(MarkerEffect::Disabled, span),
        "Test" => {
            declaration.markers.extend(
                link.find_named_argument("enabled").and_then(|enabled| {
                    TestMarker::from_skip_condition(span, Some(enabled), false)
                }),
            );
            let expected = link
                .list_arguments()
                .into_iter()
                .filter(|argument| argument.token_at(0).text().starts_with("expected"));
            expected.for_each(|argument| declaration.add_expected_outcome(argument));
        }
        "ValueSource" | "CsvSource" | "EnumSource" => {
            for value in link.list_arguments().into_iter().map(|argument| {
                argument.as_named_argument().map_or(argument, |argument| argument.1)
            }) {
                if value.is_literal() {
                    declaration.cases.push(value)
                } else {
                    declaration.add_table(value)
                }
            }
        }
        "NullSource" | "EmptySource" | "NullAndEmptySource" => declaration.cases.push(span),
        name if has_word(name, "Disabled Enabled Ignore Skip Flaky Requires")
            && !has_word(name, "Json Return") =>
        {
            declaration.markers.push(TestMarker {
                key: span.hash(),
                ..TestMarker::new(MarkerEffect::ConditionalSkip, span)
            });
        }
        _ => {}
    }
}
