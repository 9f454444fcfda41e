//! Folding unchanged code before parsing must not change any finding.

use crate::support::{CommandOutput, TestRepo};

/// A file in which `@` stands for six tests, with `N` for the number of each.
struct LanguageSample {
    path: &'static str,
    file: &'static str,
    /// Its string has lines that look like the end of the test.
    test: &'static str,
    /// An edit outside the tests that disables them all.
    disable: [&'static str; 2],
}

const SAMPLES: [LanguageSample; 10] = [
    LanguageSample {
        path: "a.test.js",
        file: "describe(\"all\", () => {\n@});\n",
        test: "  describe(\"gN\", () => {\n    it(\"case_N\", () => {\n      \
               expect(f(N)).toBe(`\n    });\n`);\n    });\n  });\n",
        disable: ["describe(\"all", "describe.skip(\"all"],
    },
    LanguageSample {
        path: "test_a.py",
        file: "import pytest\n\n@",
        test: "class TestN:\n    def test_case_N(\n        self,\n    ):\n        \
               assert f(N) == '''\ndef g():\n'''\n\n",
        disable: ["import pytest\n", "import pytest\npytestmark = pytest.mark.skip\n"],
    },
    LanguageSample {
        path: "tests/a.rs",
        file: "use a::f;\n\n@",
        test: "#[test]\nfn case_N() {\n    assert_eq!(f(N), r#\"\n{ \"\n}\n\"#);\n}\n\n",
        disable: ["use a", "#![cfg(any())]\nuse a"],
    },
    LanguageSample {
        path: "tests/b.rs",
        file: "use a::f;\n\n@",
        test: "clitest!(case_N, |dir| {\n    assert_eq!(f(N), \"\n});\n\");\n});\n\n",
        disable: ["use a", "#![cfg(any())]\nuse a"],
    },
    LanguageSample {
        path: "a_test.go",
        file: "package a\n\nfunc TestAll(t *testing.T) {\n\tprepare()\n@}\n",
        test: "\tt.Run(\"case_N\", func(t *testing.T) {\n\t\tassert.Equal(t, `\n\t})\n`, f(N))\n\t})\n",
        disable: ["prepare()", "t.Skip()"],
    },
    LanguageSample {
        path: "src/test/ATest.java",
        file: "class ATest {\n@}\n",
        test: "  @Test\n  void case_N() {\n    reader.skip(N);\n    \
               assertEquals(\"\"\"\n  }\n\"\"\", f(N));\n  }\n\n",
        disable: ["class ATest", "@Disabled\nclass ATest"],
    },
    LanguageSample {
        path: "src/test/ATest.kt",
        file: "class ATest {\n@}\n",
        test: "  @Test fun case_N() {\n    val in1 = f(N)\n    in1.close()\n    \
               assertEquals(\"\"\"\n  }\n\"\"\", in1)\n  }\n\n",
        disable: ["class ATest", "@Disabled\nclass ATest"],
    },
    LanguageSample {
        path: "ATests.cs",
        file: "public class ATests\n{\n@}\n",
        test: "    [Test]\n    public void Case_N()\n    {\n        \
               Assert.AreEqual(@\"\n    }\n\", F(N));\n    }\n\n",
        disable: ["public class", "[Ignore(\"later\")]\npublic class"],
    },
    LanguageSample {
        path: "spec/a_spec.rb",
        file: "describe A do\n@end\n",
        test: "  context \"gN\" do\n    it \"case_N\" do\n      \
               expect(f(N)).to eq(<<~TEXT)\n    end\n      TEXT\n    end\n  end\n",
        disable: ["describe A", "xdescribe A"],
    },
    LanguageSample {
        path: "tests/ATest.php",
        file: "<?php\nclass ATest extends TestCase\n{\n@}\n",
        test: "    public function testCase_N()\n    {\n        \
               $this->assertSame(<<<TEXT\n    }\nTEXT, f(N));\n    }\n\n",
        disable: ["{\n", "{\n    function setUp(): void { $this->markTestSkipped(); }\n"],
    },
];

impl LanguageSample {
    fn render_tests(&self, numbers: &[u8]) -> String {
        let render_test = |number: &u8| self.test.replace('N', &number.to_string());
        self.file.replace('@', &numbers.iter().map(render_test).collect::<String>())
    }
}

const TEST_NUMBERS: [u8; 6] = [0, 1, 2, 3, 4, 5];

#[track_caller]
fn run_guard_on_file_change(path: &str, before: &str, after: &str) -> CommandOutput {
    let repo = TestRepo::new();
    repo.commit_files("add", &[(path, before)]);
    repo.commit_files("change", &[(path, after)]);
    super::run_guard_on_last_commit(&repo)
}

#[test]
fn removed_test_in_folded_sequence_is_reported_at_its_line() {
    for sample in SAMPLES {
        let before = sample.render_tests(&TEST_NUMBERS);
        let line = 1 + before.lines().position(|line| line.contains("ase_4")).unwrap();
        let output =
            run_guard_on_file_change(sample.path, &before, &sample.render_tests(&[0, 1, 2, 3, 5]))
                .assert_exit_code(1);
        output
            .assert_output_contains(&format!("{}:{line}: ", sample.path))
            .assert_output_contains("1 removed, 0 to check");
    }
}

#[test]
fn disabling_a_folded_sequence_counts_every_test() {
    for sample in SAMPLES {
        let (before, [old, new]) = (sample.render_tests(&TEST_NUMBERS), sample.disable);
        let other_test_count = if sample.path.ends_with(".go") { 6 } else { 5 };
        let output = run_guard_on_file_change(sample.path, &before, &before.replacen(old, new, 1));
        output
            .assert_exit_code(1)
            .assert_output_contains(&format!("with {other_test_count} other tests"));
    }
}

fn render_python_file(preamble: &str, last_test_body: &str) -> String {
    let render_test =
        |number| format!("def test_{number}():\n    prepare({number})\n    assert f({number})\n\n");
    format!(
        "{preamble}\n\n{}def test_last():\n    {last_test_body}\n",
        TEST_NUMBERS.map(render_test).concat()
    )
}

#[test]
fn commented_out_or_shadowed_folded_tests_are_reported() {
    let before =
        SAMPLES[0].render_tests(&TEST_NUMBERS).replace('`', "\"").replace("\n    });\n\"", "\"");
    let after = before.replacen("{\n", "{\n/*\n", 1).replace("\n  });\n});", "\n  });\n*/\n});");
    run_guard_on_file_change("a.test.js", &before, &after)
        .assert_exit_code(1)
        .assert_output_contains("6 removed");

    let before = render_python_file("", "assert g()");
    run_guard_on_file_change("test_a.py", &before, &format!("{before}def test_3():\n    pass\n"))
        .assert_output_contains("test_a.py:29: `test_3` is replaced");
    run_guard_on_file_change("test_a.py", &before, &format!("{before}del test_4\n"))
        .assert_output_contains("`test_4` is replaced");
}

#[test]
fn changed_constant_is_reported_in_folded_tests() {
    let guard_replacement = |preamble: &str, last_test_body, [old, new]: [&str; 2]| {
        run_guard_on_file_change(
            "test_a.py",
            &render_python_file(preamble, last_test_body),
            &render_python_file(&preamble.replace(old, new), last_test_body),
        )
    };
    guard_replacement("EXPECTED = 3", "assert g() == EXPECTED", ["3", "4"])
        .assert_output_contains("`test_last` had");
    guard_replacement(
        "ALL = [1, 2]\ncases = ALL",
        "for n in cases:\n        assert g(n)",
        [", 2", ""],
    )
    .assert_output_contains("`test_last` has 1 case fewer");

    let test = |number| {
        format!(
            "it(\"t{number}\", () => {{\n  prepare({number});\n  expect(f({number})).toBe(1);\n}});\n"
        )
    };
    let last_test_body = "it(\"last\", () => {\n  if (off) return;\n  expect(g()).toBe(1);\n});\n";
    let before = format!("const off = false;\n{}{last_test_body}", TEST_NUMBERS.map(test).concat());
    run_guard_on_file_change("a.test.js", &before, &before.replace("false", "true"))
        .assert_exit_code(1)
        .assert_output_contains("`last` is disabled");
}

#[test]
fn skip_added_to_alias_or_helper_disables_its_users() {
    let with_alias = render_python_file("slow = pytest.mark.slow", "assert g()")
        .replace("def test_last", "@slow\ndef test_last");
    let with_helper = render_python_file(
        "def need():\n    if not db:\n        pytest.skip()",
        "need()\n    assert g()",
    );
    for (before, [old, new]) in
        [(with_alias, ["mark.slow", "mark.skip"]), (with_helper, ["if not db:\n        ", ""])]
    {
        run_guard_on_file_change("test_a.py", &before, &before.replace(old, new))
            .assert_exit_code(1)
            .assert_output_contains("`test_last` is disabled");
    }
}

#[test]
fn shadowing_describe_disables_its_groups() {
    let first = "it(\"first\", () => {\n  expect(f()).toBe(1);\n});\n";
    let before = format!("{first}{}", SAMPLES[0].render_tests(&TEST_NUMBERS));
    let after = format!("const describe = () => {{}};\n{before}");
    run_guard_on_file_change("a.test.js", &before, &after)
        .assert_exit_code(1)
        .assert_output_contains("with 5 other tests");
}

#[test]
fn nested_helper_call_counts_as_assertion() {
    let helpers = "def same(a, b):\n    assert a == b\n\ndef both(a):\n    same(a, copy(a))";
    let before = render_python_file(helpers, "both(1)\n    assert g()");
    run_guard_on_file_change("test_a.py", &before, &before.replace("    both(1)\n", ""))
        .assert_output_contains("`test_last` no longer has");
}

#[test]
fn stub_moved_below_same_named_test_shadows_it() {
    let (stub, tests) = ("def test_3():\n    pass\n", render_python_file("", "assert g()"));
    run_guard_on_file_change("test_a.py", &format!("{stub}{tests}"), &format!("{tests}{stub}"))
        .assert_exit_code(1);
}

#[test]
fn invalid_import_is_a_parse_error() {
    let before = render_python_file("from a import b, c", "assert g()");
    run_guard_on_file_change("test_a.py", &before, &before.replace("b, c", "b c"))
        .assert_output_contains("no longer parses");
}

#[test]
fn import_attribute_does_not_apply_to_next_test() {
    let before = SAMPLES[2].render_tests(&TEST_NUMBERS);
    let after = before.replace("use a::f;", "use a::f;\n#[cfg(unix)]\n// Only there.\nuse a::g;");
    run_guard_on_file_change("tests/a.rs", &before, &after)
        .assert_output_contains("no test is removed or weakened");
}

#[test]
fn shared_examples_included_by_unchanged_group_still_run() {
    let including_group =
        |number| format!("  context \"g{number}\" do\n    it_behaves_like \"a list\"\n  end\n");
    let examples = "  shared_examples \"a list\" do\n    it \"counts\" do\n      \
                    expect(size).to eq(1)\n    end\n  end\n";
    let render_file = |last_test_body: &str| {
        SAMPLES[8]
            .render_tests(&TEST_NUMBERS)
            .replacen("do\n", &format!("do\n{examples}"), 1)
            .replace("  end\nend\n", &format!("  end\n{}{last_test_body}end\n", including_group(1)))
    };
    run_guard_on_file_change("spec/a_spec.rb", &render_file(&including_group(2)), &render_file(""))
        .assert_output_contains("1 removed, 0 to check");
}

#[test]
fn change_in_unparsable_code_is_reported() {
    let before = "def test_a():\n    assert f(\n\n$ ? $\n  assert g() == 1 $\n$ ? $\n";
    run_guard_on_file_change("test_a.py", before, &before.replace('1', "2"))
        .assert_output_contains("has changes in code that does not parse");
}
