//! Python: pytest and unittest.

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, has_word,
    is_word_in_list,
};

pub(crate) struct Python;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_python::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "comment line_continuation"),
        (NodeCategory::StringLiteral, "string"),
        (NodeCategory::Constant, "integer float"),
        (NodeCategory::Name, "identifier"),
        (NodeCategory::Chain, "call attribute await dotted_name"),
        (NodeCategory::Arguments, "argument_list"),
        (NodeCategory::List, "list tuple set dictionary"),
        (NodeCategory::Binding, "assignment aliased_import"),
        (NodeCategory::Block, "block module"),
        (NodeCategory::Function, "function_definition"),
        (NodeCategory::Closure, "lambda"),
        (NodeCategory::If, "if_statement elif_clause"),
        (NodeCategory::Operator, "boolean_operator comparison_operator"),
        (NodeCategory::Arm, "case_clause"),
        (NodeCategory::Loop, "for_statement while_statement"),
        (NodeCategory::Catch, "except_clause"),
        (NodeCategory::Return, "return_statement"),
        (NodeCategory::Jump, "break_statement continue_statement"),
        (NodeCategory::Throw, "raise_statement"),
        (NodeCategory::Assert, "assert_statement"),
    ],
);

const SETUP_FUNCTIONS: &str = "setUp setUpClass setUpModule asyncSetUp setup setup_method setup_class setup_module setup_function";

impl Language for Python {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        let has_test_name = path.stem.starts_with("test_")
            || path.stem.ends_with("_test")
            || is_word_in_list(path.stem, "test tests");
        let is_excluded = path.stem.contains('.')
            || path
                .directory
                .split('/')
                .any(|component| component.starts_with('.') && component != ".github")
            || path.is_under("build dist venv");
        let is_possible_test = path.stem_starts_with("test") || path.stem_ends_with("test tests");
        path.classify_by_name(has_test_name && !is_excluded)
            .or(is_possible_test.then_some(CollectionConfidence::Possible))
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let parent_kind = suite.declarations[parent_index].kind;
        let is_in_container = matches!(parent_kind, DeclarationKind::File | DeclarationKind::Group);
        let definition = if node.kind() == "decorated_definition" {
            node.find_field("definition")?
        } else {
            node
        };
        let mut declaration = match definition.kind() {
            "function_definition" if is_in_container => parse_function(definition)?,
            "class_definition" if is_in_container || parent_kind == DeclarationKind::Helper => {
                parse_class(definition)?
            }
            "assignment" if is_in_container => return parse_assignment(node),
            "delete_statement" if is_in_container => {
                Declaration::new(DeclarationKind::Helper, node.span().slice_from(1), None)
            }
            _ => return None,
        };
        declaration.shadows_earlier = true;
        for decorator in node.named_children().filter(|child| child.kind() == "decorator") {
            apply_decorator(decorator.named_children().next()?, decorator.span(), &mut declaration);
        }
        if declaration.kind == DeclarationKind::Test {
            declaration.markers.extend(
                find_undriven_yield(node, definition)
                    .map(|span| TestMarker::new(MarkerEffect::NotCollected, span)),
            );
        }
        Some(declaration)
    }

    fn list_fixtures<'a>(&self, body: SyntaxNode<'a>) -> Vec<&'a str> {
        let parameters = body.parent().and_then(|function| function.find_field("parameters"));
        parameters
            .into_iter()
            .flat_map(SyntaxNode::named_children)
            .map(|parameter| parameter.span().token_at(0).text())
            .collect()
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        if chain.last().name == "importorskip" {
            return Some(TestMarker {
                key: node.span().hash(),
                ..TestMarker::new(MarkerEffect::ConditionalSkip, node.span())
            });
        }
        if !node.is_statement() {
            return None;
        }
        match CallChain::from_node(node).resolve_alias().link_names()[..] {
            ["pytest", "skip" | "xfail" | "exit"]
            | ["skip" | "xfail"]
            | [_, "skipTest"]
            | [.., "SkipTest"]
            | ["pytest", "skip", "Exception"]
            | ["os", "_exit"] => Some(TestMarker::new(MarkerEffect::Disabled, node.span())),
            [.., "add_marker" | "applymarker"] if has_word(node.text(), "skip xfail") => {
                Some(TestMarker::new(MarkerEffect::ConditionalSkip, node.span()))
            }
            _ => None,
        }
    }

    fn is_private(&self, _body: SyntaxNode) -> bool {
        true
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        match line.strip_prefix("async ").unwrap_or(line).split_once(' ')? {
            ("def", name) => Some(BlockKind::for_function(name.starts_with("test"))),
            ("class", _) => Some(BlockKind::Group),
            _ => None,
        }
    }

    fn uses_bracketed_blocks(&self) -> bool {
        false
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, MultiLine, SingleLine};
        &[Comment("#"), MultiLine("\"\"\""), MultiLine("'''"), SingleLine("\""), SingleLine("'")]
    }
}

fn parse_function(node: SyntaxNode) -> Option<Declaration> {
    let name = node.find_field("name")?.span();
    let kind = match name.text() {
        name if name.starts_with("test") || name == "runTest" => DeclarationKind::Test,
        name if is_word_in_list(name, SETUP_FUNCTIONS) => DeclarationKind::Setup,
        _ => DeclarationKind::Helper,
    };
    Some(Declaration::new(kind, name, node.find_field("body")))
}

/// Returns the `yield` that makes a test a generator, whose body never runs unless a decorator
/// iterates it.
fn find_undriven_yield<'a>(
    decorated: SyntaxNode<'a>,
    function: SyntaxNode<'a>,
) -> Option<TokenSpan<'a>> {
    let mut decorators = decorated.named_children().filter(|child| child.kind() == "decorator");
    if !function.text().contains("yield")
        || decorators.any(|decorator| !decorator.span().contains_token("mark"))
    {
        return None;
    }
    let is_own_yield = |descendant: &SyntaxNode| {
        descendant.kind() == "yield" && descendant.find_enclosing_function() == Some(function)
    };
    function.descendants().find(is_own_yield).map(SyntaxNode::span)
}

fn parse_class(node: SyntaxNode) -> Option<Declaration> {
    let (name, body) = (node.find_field("name")?.span(), node.find_field("body")?);
    let mut declaration = Declaration::new(DeclarationKind::Group, name, Some(body));
    let has_base = node.find_field("superclasses").is_some_and(|superclasses| {
        superclasses.split_items().iter().any(|base| base.text() != "object")
    });
    let is_base = || {
        has_word(name.text(), "Mixin Base") || {
            let classes = node
                .parent()
                .into_iter()
                .flat_map(|parent| parent.parent().unwrap_or(parent).descendants());
            classes
                .filter(|descendant| descendant.field_name() == "superclasses")
                .any(|superclasses| superclasses.span().contains_token(name.text()))
        }
    };
    let constructor = body
        .named_children()
        .filter_map(|member| member.find_field("name"))
        .find(|member| member.text() == "__init__");
    if !has_base
        && body.text().contains("def test")
        && (constructor.is_some() || !name.text().starts_with("Test"))
        && !is_base()
    {
        declaration.add_marker(
            MarkerEffect::NotCollected,
            constructor.map_or(node.span().slice(0..2), SyntaxNode::span),
        );
    }
    Some(declaration)
}

fn parse_assignment(node: SyntaxNode) -> Option<Declaration> {
    let (target, value) = (node.find_field("left")?.span(), node.find_field("right")?);
    let mut declaration = Declaration::from_markers(target, []);
    match target.last().text() {
        "pytestmark" if value.category() == NodeCategory::List => value
            .named_children()
            .for_each(|marker| apply_decorator(marker, marker.span(), &mut declaration)),
        "pytestmark" => apply_decorator(value, node.span(), &mut declaration),
        "__unittest_skip__" if target.len() == 1 => declaration
            .markers
            .extend(TestMarker::from_skip_condition(node.span(), Some(value.span()), true)),
        "__test__" if target.len() == 1 && value.span().evaluate_constant() == Some(false) => {
            declaration.add_marker(MarkerEffect::NotCollected, node.span())
        }
        "__test__" if value.span().evaluate_constant() == Some(false) => {
            declaration = build_replacement(target.token_at(0))
        }
        name if name.starts_with("test")
            && target.len() == 1
            && (!value.span().contains_token(name) || value.span().contains_token("skip")) =>
        {
            declaration = build_replacement(target)
        }
        _ => return None,
    }
    Some(declaration)
}

fn build_replacement(name: TokenSpan) -> Declaration {
    Declaration { shadows_earlier: true, ..Declaration::new(DeclarationKind::Helper, name, None) }
}

fn apply_decorator<'a>(
    decorator: SyntaxNode<'a>,
    span: TokenSpan<'a>,
    declaration: &mut Declaration<'a>,
) {
    let link = CallChain::from_node(decorator).resolve_alias().last();
    let condition = link
        .find_named_argument("condition")
        .or(link.get_argument(0).filter(|argument| argument.as_named_argument().is_none()));
    // pytest evaluates a string condition as code.
    let condition_or_code = condition.map(|argument| {
        if argument.has_category(NodeCategory::StringLiteral) && argument.content() != "True" {
            span
        } else {
            argument
        }
    });
    let getattr_name = link.get_argument(1).filter(|argument| {
        link.name == "getattr" && argument.has_category(NodeCategory::StringLiteral)
    });
    match getattr_name.map_or(link.name, TokenSpan::content) {
        "skip" | "expectedFailure" | "nottest" => {
            declaration.add_marker(MarkerEffect::Disabled, span)
        }
        "skipif" | "xfail" => declaration.markers.extend(TestMarker::from_skip_condition(
            span,
            condition_or_code,
            true,
        )),
        "skipIf" => {
            declaration.markers.extend(TestMarker::from_skip_condition(span, condition, true))
        }
        "skipUnless" => {
            declaration.markers.extend(TestMarker::from_skip_condition(span, condition, false))
        }
        "only" | "focus" => declaration.add_marker(MarkerEffect::Focus, span),
        "parametrize" => link
            .find_named_argument("argvalues")
            .or(link.get_argument(1))
            .into_iter()
            .for_each(|table| declaration.add_table(table)),
        "expand" | "parameterized" => {
            link.get_argument(0).into_iter().for_each(|table| declaration.add_table(table))
        }
        "example" => declaration.cases.push(span),
        "data" | "parameters" | "named_parameters" => {
            declaration.cases.extend(link.list_arguments())
        }
        "fixture" | "property" => {
            let autouse = link
                .find_named_argument("autouse")
                .is_some_and(|value| value.evaluate_constant() == Some(true));
            declaration.kind =
                if autouse { DeclarationKind::Setup } else { DeclarationKind::Helper };
            link.find_named_argument("params")
                .into_iter()
                .for_each(|table| declaration.add_table(table));
        }
        name if has_word(name, "skip skipif xfail requires needs flaky quarantine disabled") => {
            declaration.add_marker(MarkerEffect::ConditionalSkip, span)
        }
        _ => {}
    }
}
