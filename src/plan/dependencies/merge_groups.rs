//! Units that cannot be merged alone, because their tests fail until a later unit adds the
//! implementation.

use crate::plan::markdown::document::MarkdownDocument;
use crate::plan::markdown::line::MarkdownLine;
use crate::plan::markdown::token::{ProseToken, tokenize};
use crate::plan::model::{Dependency, DependencyOrigin, Plan, PlanUnit, PlanUnitStatus};

/// Moves the work of each such unit into its first dependent.
///
/// No other dependent is earlier in topological order, so this cannot create a cycle.
pub(crate) fn group_failing_test_units(plan: &mut Plan) {
    let has_failing_tests: Vec<_> = plan.units.iter().map(adds_failing_tests).collect();
    if !has_failing_tests.contains(&true) {
        return;
    }
    let graph = plan.build_graph();
    let order = graph.sort_topologically();
    let mut rank = vec![usize::MAX; has_failing_tests.len()];
    order.iter().enumerate().for_each(|(position, &unit)| rank[unit] = position);
    let mut merge_targets = vec![None; has_failing_tests.len()];
    for &unit in order.iter().rev().filter(|&&unit| has_failing_tests[unit]) {
        let dependent =
            graph.dependents[unit].iter().copied().min_by_key(|&dependent| rank[dependent]);
        let dependent =
            dependent.filter(|&dependent| plan.units[dependent].status == PlanUnitStatus::Open);
        merge_targets[unit] =
            dependent.map(|dependent| merge_targets[dependent].unwrap_or(dependent));
    }
    let merge_target_of = |unit: usize| merge_targets[unit].unwrap_or(unit);
    for (unit, dependencies) in graph.dependencies.iter().enumerate() {
        let (id, target) = (plan.units[unit].id.clone(), merge_target_of(unit));
        for &dependency in dependencies.iter().filter(|&&dependency| {
            merge_target_of(dependency) != target
                && (target, merge_target_of(dependency)) != (unit, dependency)
        }) {
            let origin = DependencyOrigin::Inherited(
                plan.units[if target == unit { dependency } else { unit }].id.clone(),
            );
            let dependency = plan.units[merge_target_of(dependency)].id.clone();
            if plan.units[target].depends_on.iter().all(|existing| existing.unit != dependency) {
                plan.units[target].depends_on.push(Dependency { unit: dependency, origin });
            }
        }
        if target != unit {
            plan.units[unit].status = PlanUnitStatus::LandsWith(plan.units[target].id.clone());
            plan.units[target].depends_on.retain(|dependency| dependency.unit != id);
            plan.units[target].included_units.push(id);
        }
    }
}

/// Whether `unit` adds tests, states that they must fail, and has no step that makes them pass.
fn adds_failing_tests(unit: &PlanUnit) -> bool {
    if unit.status != PlanUnitStatus::Open {
        return false;
    }
    let title = tokenize(&unit.title);
    let has_keyword = |keywords| title.iter().any(|word| word.is_any_of(keywords));
    let is_red_phase = title.iter().any(|word| word.raw == "RED")
        || (has_keyword(&["red"]) && has_keyword(&["tests", "phase"]));
    let is_about_tests = is_red_phase
        || has_keyword(&["test", "tests", "tdd", "specs", "テスト", "测试", "測試", "테스트"]);
    let also_implements =
        has_keyword(&["implement", "implementation", "fix", "green", "pass", "story", "after"]);
    if !is_about_tests || (also_implements && !has_keyword(&["before"])) {
        return false;
    }
    let document = MarkdownDocument::new(&unit.text, 0);
    let is_stated_in_title = (is_red_phase && unit.text.to_lowercase().contains("test"))
        || has_keyword(&["failing"])
        || (has_keyword(&["tests"]) && has_keyword(&["first", "tdd"]));
    let body_lines = || document.lines.iter().skip(1).filter(|line| line.is_visible_text());
    (is_stated_in_title || document.lines.iter().any(expects_test_failure))
        && !body_lines().any(is_implementation_step)
}

#[rustfmt::skip]
const FAILURE_PHRASES: &[&str] = &[
    "must fail", "should fail", "will fail", "they fail", "it fails", "expected to fail", "expect fail",
    "expected: fail", "be observed failing",
];
const TEMPORARY_PHRASES: &[&str] =
    &["before", "until", "initially", "first", "yet", "when written", "(red", "expected:"];

fn expects_test_failure(line: &MarkdownLine) -> bool {
    let text = line.text.to_lowercase().replace('*', "");
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    line.is_visible_text()
        && contains_any(&["test", "expected:"])
        && contains_any(FAILURE_PHRASES)
        && contains_any(TEMPORARY_PHRASES)
}

/// A step or heading such as "Implement the parser" or "Run the tests to verify they pass".
fn is_implementation_step(line: &MarkdownLine) -> bool {
    let is_step = line.checkbox().is_some()
        || line.heading_level().is_some()
        || line.text.starts_with("**Step");
    let words = tokenize(line.text);
    let is_filler = |word: &&ProseToken| {
        !word.is_word()
            || word.as_number().is_some()
            || word.split_prefixed_number().is_some()
            || word.is_any_of(&["step", "p", "t", "write", "the", "minimal"])
    };
    let first_word = words.iter().find(|word| !is_filler(word));
    let implements = first_word.is_some_and(|first| {
        first.is_any_of(&["implement", "implemented", "implementation", "green", "fix"])
    });
    let lower = line.text.to_lowercase().replace('*', "");
    let has_keyword = |keywords| words.iter().any(|word| word.is_any_of(keywords));
    let mentions_passing =
        has_keyword(&["pass", "passes"]) && !has_keyword(&["fail", "fails", "failing", "not"]);
    let runs_tests = first_word.is_some_and(|first| first.is_any_of(&["run", "rerun", "re"]));
    let has_pass_phrase = ["they pass", "it passes"].iter().any(|phrase| lower.contains(phrase));
    (is_step && (implements || has_pass_phrase || (runs_tests && mentions_passing)))
        || lower.starts_with("expected: pass")
}
