//! What a file's path says of it, by the conventions of the common languages and runners.

use crate::text::wildcard;

#[rustfmt::skip]
const TEST_FOLDERS: &[&str] = &[
    "test", "tests", "*_test", "*_tests", "*-test", "*-tests", "*.tests", "unittests", "testsuite",
    "__tests__", "__mocks__", "__snapshots__", "__fixtures__", "e2e", "expected", "fixtures",
    "golden", "goldens", "testdata", "test_data", "test-data", "testfixtures", "integrationtest",
];
/// Deeper down, these are as often the names of code.
const TOP_TEST_FOLDERS: &[&str] = &["spec", "specs", "t", "testing"];
#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "test", "test.*", "tests.*", "test_*", "test-*", "*_test", "*_test.*", "*_tests.*", "*-test.*",
    "*-tests.*", "*.test.*", "*.test-d.*", "*.spec.*", "*_spec.*", "*_unittest.*", "runtests*",
    "*Test.java", "*Tests.java", "*IT.java", "*Test.kt", "*Test.php", "*.bats", "*.snap",
    "*.golden", "golden.*", "*.expected", "*.expected.*", "expected", "expected.*", "expected_*",
    "expected-*", "*_expected.*", "*.approved.*", "*cases.json",
    "*cases.y*ml", "fixtures.json", "*.fixture.*", "*.fixtures.*",
];
/// Go and Rust say exactly which files are tests, so their `test_report.rs` is code.
const GO_AND_RUST_TEST_FILES: &[&str] =
    &["*_test.go", "test.rs", "tests.rs", "*_test.rs", "*_tests.rs"];

#[rustfmt::skip]
const RUNNER_CONFIGS: &[&str] = &[
    // Python
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "noxfile.py",
    ".coveragerc", "sitecustomize.py", "usercustomize.py", "ruff.toml", ".ruff.toml", ".flake8",
    "mypy.ini", ".mypy.ini", ".pylintrc", "pylintrc", "pyrightconfig.json",
    // Node.js
    "jest.config.*", "jest.setup.*", "setupTests.*", "vitest.config.*", "vitest.setup.*",
    "vitest.workspace.*", ".mocharc*", "karma.conf.*", "playwright.config.*", "ava.config.*",
    ".taprc", ".nycrc*", ".c8rc*", ".npmrc", ".yarnrc*", "bunfig.toml", "node.config.json",
    "tsconfig*.json", ".eslintrc*", ".eslintignore", "eslint.config.*", ".prettierrc*",
    ".prettierignore", "biome.json*", ".oxlintrc.json",
    // Rust and Go
    "nextest.toml", "clippy.toml", ".clippy.toml", "rustfmt.toml", ".rustfmt.toml", ".golangci.*",
    // Others
    "mvnw", "gradlew", "junit-platform.properties", "testng.xml", "CTestCustom.cmake",
    "CTestTestfile.cmake", "CMakePresets.json", "CMakeUserPresets.json", "phpunit.xml*", ".rspec",
    ".pre-commit-config.yaml", ".shellcheckrc",
];
const RUNNER_CONFIG_PATHS: &[&str] = &["*/.cargo/config", "*/.cargo/config.toml", "*/.mvn/*"];

#[rustfmt::skip]
const SOURCE_ENDINGS: &[&str] =
    &["py", "js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "rs", "go"];

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn ending_of(path: &str) -> &str {
    name_of(path).rsplit_once('.').map_or("", |(_, ending)| ending)
}

fn fits(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, name))
}

pub(super) fn is_test(path: &str) -> bool {
    let name = name_of(path);
    let ending = ending_of(path);
    // Maven and Gradle keep the code apart.
    if format!("/{path}").contains("/src/main/") {
        return false;
    }
    let folders = path[..path.len() - name.len()].to_lowercase();
    let mut folders = folders.split('/');
    let is_in_test_folder = folders.clone().any(|folder| fits(TEST_FOLDERS, folder))
        || folders.next().is_some_and(|top| fits(TOP_TEST_FOLDERS, top));
    let names = if ["go", "rs"].contains(&ending) { GO_AND_RUST_TEST_FILES } else { TEST_FILES };
    is_in_test_folder || fits(names, name)
}

pub(super) fn is_runner_config(path: &str) -> bool {
    fits(RUNNER_CONFIGS, name_of(path)) || fits(RUNNER_CONFIG_PATHS, &format!("/{path}"))
}

pub(in crate::run::evidence) fn is_source(path: &str) -> bool {
    SOURCE_ENDINGS.contains(&ending_of(path))
}

/// What a compiler made. It may be named after a test, but is built anew when that changes.
pub(in crate::run::evidence) fn is_built(path: &str, content: &[u8]) -> bool {
    content.starts_with(b"\x7fELF") || ["o", "a", "d", "class", "pyc"].contains(&ending_of(path))
}
