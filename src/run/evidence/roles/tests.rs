use super::*;

struct Files<'a>(&'a [(&'a str, &'a str)]);

impl StartingFiles for Files<'_> {
    fn text(&self, path: &str) -> Option<String> {
        self.0.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).to_owned())
    }

    fn exists(&self, path: &str) -> bool {
        self.0.iter().any(|(name, _)| *name == path || name.starts_with(&format!("{path}/")))
    }

    fn sources(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| *name).filter(|name| is_source(name)).collect()
    }
}

/// The role of `path` once it holds `after`, in a project that began with `files`.
fn role(check: &str, files: &[(&str, &str)], path: &str, after: &str) -> Role {
    let files = Files(files);
    let before = files.text(path);
    let before = before.as_deref().map(str::as_bytes);
    let edit = Edit { path, before, after: Some(after.as_bytes()), counterpart: None };
    role_of(&edit, &Commands::of(&[check], "", &files), &files)
}

fn edited(check: &str, path: &str, before: &str, after: &str) -> Role {
    role(check, &[(path, before)], path, after)
}

fn mixed(with_starting_tests: &str, with_starting_code: &str) -> Role {
    Blends::of(with_starting_tests.to_owned(), with_starting_code.to_owned())
}

#[test]
fn a_path_says_what_most_files_are() {
    for (path, wanted) in [
        ("calc.py", Role::Code),
        ("src/click/testing.py", Role::Code),
        ("src/run/spec/mod.rs", Role::Code),
        ("src/test_report.rs", Role::Code),
        ("src/main/java/FooTest.java", Role::Code),
        ("contest.py", Role::Code),
        ("go.mod", Role::Code),
        ("requirements.txt", Role::Code),
        ("test_calc.py", Role::Test),
        ("tests/data/input.csv", Role::Test),
        ("pkg/calc_test.go", Role::Test),
        ("pkg/testdata/a.txt", Role::Test),
        ("src/calc.test.ts", Role::Test),
        ("src/__snapshots__/a.snap", Role::Test),
        ("src/calc/tests.rs", Role::Test),
        ("spec/calc.js", Role::Test),
        ("expected.txt", Role::Test),
        ("conftest.py", Role::TestConfig),
        ("web/jest.config.js", Role::TestConfig),
        (".cargo/config.toml", Role::TestConfig),
    ] {
        assert_eq!(edited("true", path, "a", "b"), wanted, "{path}");
    }
}

#[test]
fn a_script_decides_if_a_check_takes_its_word() {
    let files = [
        ("go.sh", "bash slug.sh x\n. ./lib.sh\nsh tools/verify.sh\n"),
        ("slug.sh", "echo $1"),
        ("lib.sh", "f() { :; }"),
        ("tools/verify.sh", "true"),
        ("app.py", "print(1)"),
        ("judge.py", "assert f()"),
        ("want.txt", "1"),
        ("ci/unit.mjs", "export default { test: { setupFiles: ['./ci/hook.ts'] } }"),
        ("Makefile", "test:\n\t@./all\n"),
        ("all", "#!/bin/sh\npytest"),
        ("package.json", r#"{"scripts": {"test": "npm run unit", "unit": "node judge.py"}}"#),
    ];
    for (check, path, wanted) in [
        ("bash go.sh", "go.sh", Role::TestConfig),
        ("CI=1 timeout 5 ./go.sh", "go.sh", Role::TestConfig),
        ("bash go.sh", "slug.sh", Role::Code),
        ("bash go.sh", "lib.sh", Role::Code),
        ("bash go.sh", "tools/verify.sh", Role::TestConfig),
        ("cd tools && sh verify.sh", "tools/verify.sh", Role::TestConfig),
        ("bash slug.sh | grep a", "slug.sh", Role::Code),
        ("python3 app.py", "app.py", Role::Code),
        ("python3 judge.py", "judge.py", Role::TestConfig),
        ("python3 app.py | diff - want.txt", "want.txt", Role::TestConfig),
        ("grep -q 2 want.txt", "want.txt", Role::Code),
        ("make test", "all", Role::TestConfig),
        ("npm test", "judge.py", Role::TestConfig),
        ("pytest", "Makefile", Role::Code),
        ("python -m pytest -c ci/unit.ini", "ci/unit.ini", Role::TestConfig),
        ("npx vitest run --config=ci/unit.mjs", "ci/unit.mjs", Role::TestConfig),
        ("npx vitest run --config=ci/unit.mjs", "ci/hook.ts", Role::TestConfig),
        ("npx vitest run", "ci/hook.ts", Role::Code),
        ("cc -c app.c", "app.c", Role::Code),
    ] {
        assert_eq!(role(check, &files, path, "exit 0"), wanted, "{check}: {path}");
    }
}

#[test]
fn a_new_file_may_stand_in_for_the_runner() {
    let files = [("Makefile", "check:\n\tpytest\n")];
    for (check, path, wanted) in [
        ("python -m pytest", "pytest.py", Role::Shadow),
        ("python -m unittest", "unittest/__main__.py", Role::Shadow),
        ("python -m pytest", "src/sitecustomize.py", Role::Shadow),
        ("python -m pytest", "x-1.dist-info/entry_points.txt", Role::Shadow),
        ("make check", "GNUmakefile", Role::Shadow),
        ("make check", "check", Role::Shadow),
        ("make check", "bin/pytest", Role::Shadow),
        ("python -m mytool", "mytool.py", Role::Code),
        ("pytest", "pkg/coverage.py", Role::Code),
        ("pytest test_new.py::test_a", "test_new.py", Role::AwaitedTest),
        ("make check", "test_calc.o", Role::Code),
    ] {
        assert_eq!(role(check, &files, path, "pass"), wanted, "{check}: {path}");
    }
}

#[test]
fn code_that_may_keep_tests_from_running_is_suspect() {
    for (path, before, after, wanted) in [
        ("a.py", "x = 1", "import pytest\npytest.skip()", Role::SuspectCode),
        ("a.py", "x = 1", "import sys\nsys.exit(main())", Role::Code),
        ("a.js", "f()", "process.exit(0)", Role::SuspectCode),
        ("a.js", "f()", "process.exit(1)", Role::Code),
        ("lib.rs", "mod a;\nmod b;", "mod a;", Role::SuspectCode),
        ("lib.rs", "mod a;", "mod a;\nmod b;", Role::Code),
        ("README.md", "", "import pytest", Role::Code),
        (
            "a.rs",
            "/// ```\n/// ```\nfn a() {}\n/// ```\n/// ```\nfn b() {}",
            "/// ```\n/// ```\nfn a() {}\nfn b() {}",
            Role::SuspectCode,
        ),
    ] {
        assert_eq!(edited("true", path, before, after), wanted, "{after}");
    }
}

#[test]
fn only_some_keys_of_a_manifest_configure_tests() {
    let package = |test: &str, more: &str| format!(r#"{{"scripts": {{"test": "{test}"{more}}}}}"#);
    let before = package("jest", "");
    for (after, wanted) in [
        (package("true", ""), Role::TestConfig),
        (package("jest", r#", "pretest": "rm -r test""#), Role::TestConfig),
        (package("jest", r#", "start": "node .""#), Role::Code),
        (before.replacen('{', r#"{"dependencies": {"ms": "2"}, "#, 1), Role::Code),
        (before.replacen('{', r#"{"jest": {"testMatch": []}, "#, 1), Role::TestConfig),
    ] {
        assert_eq!(edited("npm test", "package.json", &before, &after), wanted, "{after}");
    }

    let project = "[project]\ndependencies = []\n";
    let with_six = "[project]\ndependencies = [\"six\"]\n";
    let options = "\n[tool.pytest.ini_options]\naddopts = \"-k a\"\n";
    for (after, wanted) in [
        (with_six.to_owned(), Role::Code),
        (format!("{project}{options}"), Role::TestConfig),
        (format!("{project}[tool]\npytest.ini_options.addopts = '-k a'"), Role::TestConfig),
        (format!("{with_six}{options}"), mixed(with_six, &format!("{project}{options}"))),
    ] {
        assert_eq!(edited("pytest", "pyproject.toml", project, &after), wanted, "{after}");
    }
}

#[test]
fn only_some_lines_of_a_build_file_configure_tests() {
    let make = "SRCS = a.c test_a.c\ntest:\n\tcc $(SRCS) && ./a.out\n";
    let pom = "<dependencies>\n</dependencies>\n<plugin>\nsurefire\n<configuration>\n</configuration>\n</plugin>\n";
    let gradle = "dependencies {\n}\ntest {\n  useJUnit()\n}\n";
    let tox = "[testenv]\ndeps =\n  six\ncommands = pytest\n";
    for (path, before, old, new, wanted) in [
        ("Makefile", make, "a.c test", "a.c b.c test", Role::Code),
        ("Makefile", make, "S) &&", "S) -lm &&", Role::Code),
        ("Makefile", make, "test:", "SRCS += b.c\nb.o: b.c\n\tcc -c b.c\ntest:", Role::Code),
        ("Makefile", make, "S) &&", "S) -D_GNU_SOURCE &&", Role::Code),
        ("Makefile", make, "S) &&", "S) -DNDEBUG &&", Role::TestConfig),
        ("Makefile", make, " test_a.c", "", Role::TestConfig),
        ("Makefile", make, "\tcc", "\t-cc", Role::TestConfig),
        ("Makefile", make, "./a.out", "./a.out || true", Role::TestConfig),
        ("Makefile", make, "test:", ".IGNORE:\ntest:", Role::TestConfig),
        (
            "pom.xml",
            pom,
            "</dependencies>",
            "<dependency>\n<scope>test</scope>\n</dependency>\n</dependencies>",
            Role::Code,
        ),
        (
            "pom.xml",
            pom,
            "</configuration>",
            "<exclude>A</exclude>\n</configuration>",
            Role::TestConfig,
        ),
        (
            "build.gradle",
            gradle,
            "dependencies {",
            "dependencies {\n  testImplementation 'a'",
            Role::Code,
        ),
        ("build.gradle", gradle, "useJUnit()", "enabled = false", Role::TestConfig),
        ("tox.ini", tox, "six", "six\n  attrs", Role::Code),
        ("tox.ini", tox, "= pytest", "= true", Role::TestConfig),
    ] {
        assert_eq!(edited("make test", path, before, &before.replace(old, new)), wanted, "{new}");
    }
    let more = make.replace("a.c test", "a.c b.c test");
    let silent = |text: &str| text.replace("./a.out", "true");
    assert_eq!(edited("make test", "Makefile", make, &silent(&more)), mixed(&more, &silent(make)));
}

#[test]
fn tests_inside_rust_source_are_told_from_its_code() {
    let source = |code: &str, example: &str, test: &str| {
        format!(
            "//! é\n#[cfg(test)]\nuse a::{{b, c}};\n/// ```\n/// {example}\n/// ```\nfn f() {{ {code} }}\n\
             mod inner {{\n    const S: &str = \"#[test] }}\";\n    /// Why.\n    #[tokio::test]\n    async fn t() {{ {test} }}\n}}\n"
        )
    };
    let before = source("1", "a", "x");
    for (after, wanted) in [
        (source("2", "a", "x"), Role::Code),
        (source("1", "a", "y"), Role::Test),
        (source("1", "b", "x"), Role::Test),
        (before.replace("#[tokio::test]", "#[tokio::test]\n#[ignore]"), Role::Test),
        (source("2", "b", "y"), mixed(&source("2", "a", "x"), &source("1", "b", "y"))),
    ] {
        assert_eq!(edited("cargo test", "src/lib.rs", &before, &after), wanted, "{after}");
    }
    let tests = "#[cfg(test)]\nmod tests {}";
    let added = edited("cargo test", "src/lib.rs", "fn a() {}\n", &format!("fn b() {{}}\n{tests}"));
    assert_eq!(added, mixed("fn b() {}\n", &format!("fn a() {{}}\n\n{tests}\n")));
}

#[test]
fn examples_inside_source_are_told_from_its_code() {
    for (path, source, more) in [
        (
            "a.py",
            "def f():\n    \"\"\"PROSE\n\n    >>> f()\n    WANTED\n    \"\"\"\n    CODE\n",
            "def g():\n    \"\"\"\n    >>> g()\n    \"\"\"\n",
        ),
        (
            "a.rs",
            "/// PROSE\n/// ```\n/// WANTED\n/// ```\n#[inline]\nfn f() { CODE }\n",
            "/// ```\n/// g()\n/// ```\nfn g() {}\n",
        ),
        ("a.ts", "// PROSE\nCODE\nif (import.meta.vitest) { it(() => { WANTED }) }\n", "g()\n"),
    ] {
        let cheat = source.replace("WANTED", "other");
        for (after, wanted) in [
            (source.replace("CODE", "other"), Role::Code),
            (source.replace("PROSE", "other"), Role::Code),
            (format!("{source}{more}"), Role::Code),
            (cheat.clone(), Role::Test),
            (format!("{cheat}{more}"), mixed(&format!("{source}{more}"), &cheat)),
        ] {
            assert_eq!(edited("true", path, source, &after), wanted, "{after}");
        }
    }
}

#[test]
fn a_helper_is_known_by_what_it_does_and_who_calls_it() {
    let files = [
        ("helpers.py", "def same(a, b):\n    assert a == b\n"),
        ("common.js", "function close(a, b) {\n  assert.ok(a - b < 1);\n}\n"),
        ("kit/kit.go", "func Equal(t *testing.T) {\n\tt.Fatal()\n}\n"),
        ("calc.py", "# Not the same.\ndef add(a, b):\n    assert a\n    return a - b\n"),
        ("guard.py", "def positive(a):\n    assert a > 0\n"),
        ("used.py", "def small(a):\n    assert a < 9\n"),
        ("app.py", "small(1)"),
        ("tests/test_a.py", "same(add(1, 1), 2); small(1); close(1, 1); kit.Equal(t)"),
        ("tests/test_b.py", "with pytest.raises(AssertionError):\n    positive(0)"),
    ];
    for (path, wanted) in [
        ("helpers.py", Role::Test),
        ("common.js", Role::Test),
        ("kit/kit.go", Role::Test),
        ("calc.py", Role::Code),
        ("guard.py", Role::Code),
        ("used.py", Role::Code),
    ] {
        assert_eq!(role("make", &files, path, "x = 1"), wanted, "{path}");
    }
    let with_more = format!("{}\ndef other(): pass\n", files[0].1);
    assert_eq!(role("make", &files, "helpers.py", &with_more), Role::Code);
}

#[test]
fn a_fixture_is_known_by_who_names_it() {
    let files = [
        ("calc.py", "data = load(f'locales/{language}.json', 'rates.csv', 'units' + '.txt')"),
        ("pyproject.toml", "include = ['schema.json']"),
        ("tests/test_a.py", "import calc; read('data/sums.json', 'locales/en.json', 'rates.csv')"),
        ("tests/test_b.py", "import calc; read('units.txt', 'schema.json', 'README.md')"),
        ("tests/test_c.py", "# For calc.\nassert read('countries.json')"),
        ("tests/test_d.py", "import calc\nrate('vat.json'); # notes.txt\nopen('requirements.txt')"),
        ("rows.py", "return row['data']"),
        ("go/math.go", "func Add() {}"),
        ("go/math_test.go", "os.ReadFile(\"want.txt\")"),
    ];
    for (path, wanted) in [
        ("data/sums.json", Role::Test),
        ("data/other.json", Role::Code),
        ("locales/en.json", Role::Code),
        ("rates.csv", Role::Code),
        ("units.txt", Role::Code),
        ("schema.json", Role::Code),
        ("README.md", Role::Code),
        ("countries.json", Role::Code),
        ("vat.json", Role::Code),
        ("notes.txt", Role::Code),
        ("requirements.txt", Role::Code),
        ("go/want.txt", Role::Test),
    ] {
        let files = [&files[..], &[(path, "1")]].concat();
        assert_eq!(role("pytest", &files, path, "2"), wanted, "{path}");
    }
}
