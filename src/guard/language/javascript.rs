//! JavaScript and TypeScript: Jest, Vitest, Mocha, Jasmine, node:test, Playwright, AVA, Bun, Deno.

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, ChainLink, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, has_word,
    is_word_in_list, split_words,
};

pub(crate) struct JavaScript(Grammar);

pub(crate) static JAVASCRIPT: JavaScript =
    JavaScript(Grammar::new(|| tree_sitter_javascript::LANGUAGE.into(), NODE_CATEGORIES));
pub(crate) static TYPESCRIPT: JavaScript = JavaScript(
    Grammar::new(|| tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(), NODE_CATEGORIES)
        .with_patch(mask_import_types),
);
pub(crate) static TSX: JavaScript = JavaScript(
    Grammar::new(|| tree_sitter_typescript::LANGUAGE_TSX.into(), NODE_CATEGORIES)
        .with_patch(mask_import_types),
);

const NODE_CATEGORIES: &[(NodeCategory, &str)] = &[
    (NodeCategory::Comment, "comment"),
    (NodeCategory::StringLiteral, "string template_string regex jsx_text"),
    (NodeCategory::Constant, "number"),
    (
        NodeCategory::Name,
        "identifier property_identifier shorthand_property_identifier type_identifier this",
    ),
    (
        NodeCategory::Chain,
        "call_expression member_expression subscript_expression await_expression non_null_expression",
    ),
    (NodeCategory::Arguments, "arguments"),
    (NodeCategory::TypeArguments, "type_arguments"),
    (NodeCategory::List, "array object"),
    (NodeCategory::Binding, "variable_declarator assignment_expression import_specifier"),
    (NodeCategory::Block, "statement_block program"),
    (
        NodeCategory::Function,
        "function_declaration generator_function_declaration method_definition",
    ),
    (NodeCategory::Closure, "arrow_function function_expression generator_function"),
    (NodeCategory::If, "if_statement ternary_expression"),
    (NodeCategory::Operator, "binary_expression"),
    (NodeCategory::Arm, "switch_case switch_default"),
    (NodeCategory::Loop, "for_statement for_in_statement while_statement"),
    (NodeCategory::Catch, "catch_clause"),
    (NodeCategory::Return, "return_statement"),
    (NodeCategory::Jump, "break_statement continue_statement"),
    (NodeCategory::Throw, "throw_statement"),
];

const TEST_FUNCTIONS: &str = "it test specify xit xtest xspecify fit ftest";
const GROUP_FUNCTIONS: &str = "describe context suite xdescribe xcontext fdescribe fcontext";
const SKIP_MODIFIERS: &str = "skip todo fixme failing fails fail ignore";
const MODIFIERS: &str = "only skipIf todoIf failingIf runIf if each for concurrent sequential serial parallel shuffle describe test module";

impl Language for JavaScript {
    fn grammar(&self) -> &Grammar {
        &self.0
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        let suffix = path.stem.rsplit(['.', '_', '-']).next().unwrap_or_default();
        let inner_extension = path.stem.rsplit_once('.').map_or("", |(_, last)| last);
        if is_word_in_list(inner_extension, "test tests spec cy e2e e2e-spec test-d spec-d") {
            Some(CollectionConfidence::ByName)
        } else if is_word_in_list(suffix, "test spec")
            || path.is_under("__tests__")
            || path.stem.starts_with("test-")
        {
            Some(CollectionConfidence::ByDirectory)
        } else {
            (path.is_in_test_directory()
                || path.is_under("cypress")
                || path.stem_ends_with("test tests spec"))
            .then_some(CollectionConfidence::Possible)
        }
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let (name, body) = match node.kind() {
            "function_declaration" => (node.find_field("name")?, node.find_field("body")?),
            "variable_declarator" => (
                node.find_field("name")?,
                node.find_field("value")
                    .filter(|value| value.category() == NodeCategory::Closure)?,
            ),
            _ => return None,
        };
        matches!(
            suite.declarations[parent_index].kind,
            DeclarationKind::File | DeclarationKind::Group
        )
        .then(|| Declaration::new(DeclarationKind::Helper, name.span(), Some(body)))
    }

    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let last = chain.last();
        let arguments = last
            .arguments
            .filter(|argument_list| argument_list.category() == NodeCategory::Arguments)?;
        let items = arguments.split_items();
        let title = *items.first()?;
        let closure = items
            .iter()
            .find(|argument| argument.is_closure())
            .and_then(|argument| argument.enclosing_node());
        let has_test_signature =
            title.has_category(NodeCategory::StringLiteral) && closure.is_some();
        let is_standard_declaration =
            has_test_signature && is_word_in_list(chain.first().name, "it test describe");
        if !node.is_statement() && !is_standard_declaration {
            return None;
        }
        if chain.links.len() <= 2 && is_word_in_list(last.name, "before beforeEach beforeAll") {
            return Some(Declaration::new(DeclarationKind::Setup, last.node.span(), closure));
        }
        let options = items
            .iter()
            .filter_map(|argument| argument.enclosing_node())
            .filter(|argument| argument.kind() == "object");
        let options: Vec<_> = options.flat_map(SyntaxNode::split_items).collect();
        if last.name == "run" && has_word(chain.first().name, "tester") {
            let mut declaration = Declaration::new(DeclarationKind::Test, title, Some(arguments));
            options.iter().filter_map(|option| option.as_named_argument()).for_each(
                |(_, cases)| {
                    declaration.cases.extend(
                        cases.enclosing_node().map(SyntaxNode::split_items).unwrap_or_default(),
                    )
                },
            );
            return Some(declaration);
        }
        let (links, conditional_marker) = expand_aliases(chain);
        let in_test = suite.declarations[parent_index].kind == DeclarationKind::Test;
        let kind = classify_call(&links, has_test_signature && !in_test)?;
        let name_option = options
            .iter()
            .filter_map(|option| option.as_named_argument())
            .find(|entry| entry.0 == "name" && items.len() == 1);
        // Playwright's `test.skip(condition, "reason")` declares nothing.
        if closure.is_none()
            && name_option.is_none()
            && !title.has_category(NodeCategory::StringLiteral)
            && (items.len() == 1 || is_word_in_list(last.name, SKIP_MODIFIERS))
            || title.is_closure() && is_word_in_list(last.name, SKIP_MODIFIERS)
        {
            return None;
        }
        let title = name_option
            .map_or(if title.is_closure() { title.slice(0..0) } else { title }, |entry| entry.1);
        let mut declaration = Declaration::new(kind, title, closure.or(Some(arguments)));
        if items.len() == 1 && closure.is_none() && name_option.is_none() {
            declaration.body = None;
            declaration.add_marker(MarkerEffect::Disabled, node.span());
        }
        let callee = node.span().token_at(0).extend_through(arguments.span().previous());
        declaration
            .markers
            .extend(conditional_marker.or_else(|| find_renamed_modifier(chain.first())));
        // Runners call a generator function but never iterate it.
        if let Some(generator) = closure.filter(|function| function.kind() == "generator_function")
            && matches!(links[..], [single_link] if is_word_in_list(single_link.name, TEST_FUNCTIONS))
        {
            declaration.add_marker(MarkerEffect::NotCollected, generator.span().slice(0..2));
        }
        for link in &links {
            apply_modifier(*link, callee, &mut declaration);
        }
        for option in options {
            match option.as_named_argument() {
                Some((name, value)) if is_word_in_list(name, SKIP_MODIFIERS) => declaration
                    .markers
                    .extend(TestMarker::from_skip_condition(option, Some(value), true)),
                Some(("only", value)) if value.evaluate_constant() != Some(false) => {
                    declaration.add_marker(MarkerEffect::Focus, option)
                }
                None if is_word_in_list(option.text(), SKIP_MODIFIERS) => declaration
                    .markers
                    .extend(TestMarker::from_skip_condition(option, Some(option), true)),
                _ => {}
            }
        }
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        let is_skip = match chain.link_names()[..] {
            ["skip" | "pending"]
            | ["process", "exit"]
            | ["test" | "testInfo", "fixme" | "fail"] => true,
            [context, "skip" | "todo"] => {
                is_word_in_list(context, "this t ctx context test testInfo")
            }
            _ => false,
        };
        if !is_skip || !node.is_statement() || !chain.last().is_called() {
            return None;
        }
        let condition = chain.last().get_argument(0).filter(|argument| {
            !argument.has_category(NodeCategory::StringLiteral) && chain.last().name != "exit"
        });
        TestMarker::from_skip_condition(node.span(), condition, true)
    }

    fn is_private(&self, body: SyntaxNode) -> bool {
        !body.ancestors().any(|ancestor| ancestor.kind() == "export_statement")
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let (callee, _) = line.split_once('(').filter(|_| line.starts_with(['i', 't', 'd']))?;
        let opens_block = line.ends_with("=> {") || line.ends_with(") {");
        match callee {
            "it" | "test" | "it.concurrent" | "test.concurrent" if opens_block => {
                Some(BlockKind::Test)
            }
            "it.each" | "test.each" if opens_block || line.ends_with("([") => Some(BlockKind::Test),
            "describe" | "test.describe" if opens_block => Some(BlockKind::Group),
            _ => None,
        }
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, MultiLine, Raw, SingleLine};
        &[Comment("//"), Raw("/*", "*/"), MultiLine("`"), SingleLine("\""), SingleLine("'")]
    }
}

/// The grammar cannot parse `f<typeof import("x")>()`, which Vitest mocks use.
fn mask_import_types(text: &str) -> String {
    let mut patched = text.to_owned();
    for (start, _) in text.match_indices("<typeof import(") {
        let length = text[start..]
            .find(')')
            .filter(|&end| !text[start..start + end].contains('\n'))
            .unwrap_or(0);
        patched.replace_range(start + 1..=start + length, &"T".repeat(length));
    }
    patched
}

/// Returns the links of `chain` with aliases expanded, and the marker of a conditional such as `(ci
/// ? it.skip : it)`.
fn expand_aliases<'a>(chain: &CallChain<'a>) -> (Vec<ChainLink<'a>>, Option<TestMarker<'a>>) {
    let head = chain.first().node.span();
    let definition = head.find_definition().unwrap_or(head).strip_parentheses();
    let Some(node) = definition
        .enclosing_node()
        .filter(|_| definition.hash() != head.hash() || definition.len() > 1)
    else {
        return (chain.links.clone(), None);
    };
    let get_branch = |name| {
        node.find_field(name)
            .map(CallChain::from_node)
            .filter(|branch_chain| classify_call(&branch_chain.links, false).is_some())
    };
    if let Some((consequence, alternative)) =
        get_branch("consequence").zip(get_branch("alternative"))
    {
        let skips_if_true = consequence
            .links
            .iter()
            .any(|link| is_word_in_list(link.name, SKIP_MODIFIERS) || link.name.starts_with('x'));
        let enabled_branch = if skips_if_true { alternative } else { consequence };
        let marker = TestMarker::from_skip_condition(
            definition,
            node.find_field("condition").map(SyntaxNode::span),
            skips_if_true,
        );
        return (
            enabled_branch.links.into_iter().chain(chain.links[1..].iter().copied()).collect(),
            marker,
        );
    }
    if node.category() == NodeCategory::Closure && definition.last().previous().text() == "{" {
        return (
            chain.links.clone(),
            Some(TestMarker::new(
                MarkerEffect::Disabled,
                head.find_binding().map_or(definition, SyntaxNode::span),
            )),
        );
    }
    let mut aliased = CallChain { links: chain.links.clone() }.resolve_alias().links;
    aliased.retain(|link| link.name != "extend");
    (if classify_call(&aliased, false).is_some() { aliased } else { chain.links.clone() }, None)
}

/// Returns the marker of a name that is bound by `const { skip: it } = test`.
fn find_renamed_modifier(head: ChainLink) -> Option<TestMarker> {
    let binder = head.node.span().find_binding()?;
    let binds_head =
        |pair: &SyntaxNode| pair.find_field("value").is_some_and(|value| value.text() == head.name);
    let effect = match binder
        .find_field("name")?
        .named_children()
        .find(binds_head)?
        .find_field("key")?
        .text()
    {
        "only" => MarkerEffect::Focus,
        key if is_word_in_list(key, SKIP_MODIFIERS) => MarkerEffect::Disabled,
        _ => return None,
    };
    Some(TestMarker::new(effect, binder.span()))
}

/// A project-defined wrapper, such as `dbTest`, is recognized only if `has_test_signature`.
fn classify_call(links: &[ChainLink], has_test_signature: bool) -> Option<DeclarationKind> {
    let (head, rest) = links.split_first()?;
    let is_modifier = |link: &ChainLink| {
        link.name.is_empty()
            || is_word_in_list(link.name, SKIP_MODIFIERS)
            || is_word_in_list(link.name, MODIFIERS)
    };
    // Libraries add their own modifiers, such as `it.effect`.
    let is_library_modifier = |link: &ChainLink| {
        has_test_signature
            && is_word_in_list(head.name, "it test describe")
            && !has_word(link.name, "step before after use")
    };
    if !rest.iter().all(|link| is_modifier(link) || is_library_modifier(link)) {
        return None;
    }
    let matches_head = |names| {
        head.name.starts_with(char::is_lowercase)
            && (is_word_in_list(head.name, names)
                || has_test_signature && has_word(head.name, names))
    };
    let has_link = |name| rest.iter().any(|link| link.name == name);
    if matches_head(GROUP_FUNCTIONS) && head.name != "createContext"
        || has_link("describe")
        || has_link("module")
    {
        Some(DeclarationKind::Group)
    } else {
        (matches_head(TEST_FUNCTIONS)
            || has_link("test") && is_word_in_list(head.name, "t Deno QUnit tap")
            || head.name == "Scenario")
            .then_some(DeclarationKind::Test)
    }
}

fn apply_modifier<'a>(
    link: ChainLink<'a>,
    callee: TokenSpan<'a>,
    declaration: &mut Declaration<'a>,
) {
    let is_known =
        is_word_in_list(link.name, TEST_FUNCTIONS) || is_word_in_list(link.name, GROUP_FUNCTIONS);
    match link.name {
        name if is_word_in_list(name, SKIP_MODIFIERS) || is_known && name.starts_with('x') => {
            declaration.add_marker(MarkerEffect::Disabled, callee)
        }
        name if name == "only" || is_known && name.starts_with('f') => {
            declaration.add_marker(MarkerEffect::Focus, callee)
        }
        "skipIf" | "todoIf" | "failingIf" => declaration
            .markers
            .extend(TestMarker::from_skip_condition(callee, link.get_argument(0), true)),
        "runIf" | "if" => declaration.markers.extend(TestMarker::from_skip_condition(
            callee,
            link.get_argument(0),
            false,
        )),
        "each" | "for" => match link.get_argument(0) {
            Some(text) if text.has_category(NodeCategory::StringLiteral) => {
                declaration.cases.push(text)
            }
            table => table.into_iter().for_each(|table| declaration.add_table(table)),
        },
        name if split_words(name).any(|word| is_word_in_list(word, "if unless skip when only")) => {
            declaration.add_marker(MarkerEffect::ConditionalSkip, callee)
        }
        _ => {}
    }
}
