//! Traverses a parsed file once to collect its declarations with their markers and assertions.

mod control_flow;
mod resolve;
mod state;
mod visitor;

use rustc_hash::FxHashMap;

pub(crate) use self::resolve::MAX_CALL_DEPTH;
use self::state::{FlowState, SuiteCollector};
use super::language::Language;
use super::suite::{Declaration, DeclarationKind, TestSuite};
use super::syntax::ParsedSource;

pub(crate) fn collect_suite<'a>(
    language: &'static dyn Language,
    path: &'a str,
    source: &'a ParsedSource,
) -> TestSuite<'a> {
    let root = source.root();
    let mut file = Declaration::new(DeclarationKind::File, root.span().slice(0..0), Some(root));
    file.markers = language.collect_file_markers(path, source);
    let suite = TestSuite {
        path,
        source,
        declarations: vec![file],
        helpers: FxHashMap::default(),
        helpers_by_body: FxHashMap::default(),
    };
    let mut collector = SuiteCollector { language, suite, calls: Vec::new() };
    collector.visit_children(root, &mut FlowState::default());
    collector.into_suite()
}
