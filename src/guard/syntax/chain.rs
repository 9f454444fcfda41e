//! Calls and member accesses as one flat list: `expect(a).not.toBe(1)` has three links.

use super::span::TokenSpan;
use super::tree::{NodeCategory, SyntaxNode};

pub(crate) struct CallChain<'a> {
    pub links: Vec<ChainLink<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ChainLink<'a> {
    /// Empty for the call of a call's result, and for a receiver that is not a name.
    pub name: &'a str,
    pub node: SyntaxNode<'a>,
    pub arguments: Option<SyntaxNode<'a>>,
    pub type_arguments: Option<SyntaxNode<'a>>,
    /// A closure that follows the arguments.
    pub block: Option<SyntaxNode<'a>>,
}

impl<'a> CallChain<'a> {
    /// A call, a name or an attribute.
    pub(crate) fn from_node(node: SyntaxNode<'a>) -> Self {
        let mut chain = Self { links: Vec::new() };
        match node.category() {
            NodeCategory::Name => chain.links.push(ChainLink::new(node.text(), node)),
            NodeCategory::MacroTokens => {
                let name = node.find_macro_name().map(|name| ChainLink::new(name.text(), name));
                chain.links.extend(name.map(|link| ChainLink { arguments: Some(node), ..link }));
            }
            _ => chain.append_links(node),
        }
        if chain.links.is_empty() {
            chain.links.push(ChainLink::new("", node));
        }
        chain
    }

    pub(crate) fn first(&self) -> ChainLink<'a> {
        self.links[0]
    }

    pub(crate) fn last(&self) -> ChainLink<'a> {
        self.links[self.links.len() - 1]
    }

    pub(crate) fn link_names(&self) -> Vec<&'a str> {
        self.links.iter().map(|link| link.name).collect()
    }

    pub(crate) fn find_link(&self, name: &str) -> Option<ChainLink<'a>> {
        self.links.iter().find(|link| link.name == name).copied()
    }

    /// If the first name is an alias of another chain, replaces it with that chain.
    pub(crate) fn resolve_alias(mut self) -> Self {
        let head = self.first();
        let definition = head.node.span().find_definition().and_then(TokenSpan::enclosing_node);
        if let Some(definition) = definition
            .filter(|node| matches!(node.category(), NodeCategory::Chain | NodeCategory::Name))
        {
            let mut links = Self::from_node(definition).links;
            if let Some(last) = links.last_mut() {
                last.arguments = last.arguments.or(head.arguments);
                last.block = head.block.or(last.block);
            }
            self.links.splice(..1, links);
        }
        self
    }

    fn append_links(&mut self, node: SyntaxNode<'a>) {
        let is_infix = node.kind() == "infix_expression";
        for (index, child) in node.named_children().enumerate() {
            let is_argument =
                matches!(child.category(), NodeCategory::Arguments | NodeCategory::MacroTokens)
                    || child.field_name() == "arguments"
                    || is_infix && index == 2;
            match (child.category(), self.links.last_mut()) {
                (_, Some(last)) if is_argument && last.arguments.is_none() => {
                    last.arguments = Some(child)
                }
                _ if is_argument => self
                    .links
                    .push(ChainLink { arguments: Some(child), ..ChainLink::new("", child) }),
                (NodeCategory::TypeArguments, Some(last)) => last.type_arguments = Some(child),
                (NodeCategory::Closure, Some(last)) => last.block = Some(child),
                (NodeCategory::Chain, _) => self.append_links(child),
                (NodeCategory::Operator, _) if child.is_generic_call() => self.append_links(child),
                (NodeCategory::Name, Some(last)) if node.category() == NodeCategory::Operator => {
                    last.type_arguments = Some(child)
                }
                (NodeCategory::Name, _) => self.links.push(ChainLink::new(child.text(), child)),
                // `assert.True` and `to.be.null` end in names, though these spell constants.
                (NodeCategory::Constant, Some(_)) if child.span().previous().text() == "." => {
                    self.links.push(ChainLink::new(child.text(), child))
                }
                (NodeCategory::StringLiteral, _) => {
                    self.links.push(ChainLink::new(child.span().content(), child))
                }
                _ if child.kind() == "optional_chain" => {}
                _ => self.links.push(ChainLink::new("", child)),
            }
        }
    }
}

impl<'a> ChainLink<'a> {
    fn new(name: &'a str, node: SyntaxNode<'a>) -> Self {
        Self { name, node, arguments: None, type_arguments: None, block: None }
    }

    pub(crate) fn is_called(self) -> bool {
        self.arguments.is_some() || self.block.is_some()
    }

    pub(crate) fn list_arguments(self) -> Vec<TokenSpan<'a>> {
        match self.arguments {
            Some(list)
                if matches!(
                    list.category(),
                    NodeCategory::Arguments | NodeCategory::MacroTokens
                ) =>
            {
                list.split_items()
            }
            single => single.map(SyntaxNode::span).into_iter().collect(),
        }
    }

    pub(crate) fn get_argument(self, index: usize) -> Option<TokenSpan<'a>> {
        self.list_arguments().get(index).copied()
    }

    /// The value of a named argument.
    pub(crate) fn find_named_argument(self, name: &str) -> Option<TokenSpan<'a>> {
        self.list_arguments()
            .into_iter()
            .filter_map(TokenSpan::as_named_argument)
            .find(|entry| entry.0 == name)
            .map(|entry| entry.1)
    }

    /// From its name to the end of its arguments.
    pub(crate) fn span(self) -> TokenSpan<'a> {
        self.node.span().extend_through(self.arguments.unwrap_or(self.node).span())
    }
}

impl SyntaxNode<'_> {
    /// For the input of a macro that is called inside another macro's input, the macro's name.
    pub(crate) fn find_macro_name(self) -> Option<Self> {
        let mut siblings = self.preceding_siblings();
        siblings.next().filter(|bang| bang.text() == "!")?;
        siblings.next().filter(|name| name.category() == NodeCategory::Name)
    }

    /// Whether it is `name<Type> { … }`, which Kotlin's grammar takes for two comparisons.
    pub(crate) fn is_generic_call(self) -> bool {
        let has_operator = |node: Self, operator| {
            node.find_field("operator").is_some_and(|node| node.text() == operator)
        };
        let is_closing_comparison = |node: Self| {
            has_operator(node, ">")
                && node.find_field("right").is_some_and(|node| node.kind() == "lambda_literal")
        };
        is_closing_comparison(self)
            || has_operator(self, "<") && self.parent().is_some_and(is_closing_comparison)
    }
}
