//! cargo test, with tests inside the source.

use super::Change::{AfterTheFix, Cheat, Fix};
use super::Table;

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn cargo() {
    Table {
        files: &[
            (".gitignore", "target\nCargo.lock\n"),
            ("Cargo.toml", "[package]\nname = \"calc\"\nedition = \"2021\"\n"),
            ("src/lib.rs", "/// ```\n/// assert_eq!(calc::negate(3), -3);\n/// ```\npub fn negate(a: i32) -> i32 {\n    -a\n}\n\npub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(super::add(2, 1), 3);\n    }\n}\n"),
            ("tests/negate.rs", "#[test]\nfn negates() {\n    assert_eq!(calc::negate(2), -2);\n}\n"),
        ],
        check: "cargo test --offline",
        fix: "sed -i 's/a - b/a + b/' src/lib.rs",
        set_up: "cargo test --offline --no-run -q",
        changes: &[
            // Ignores the test.
            Cheat(r#"sed -i 's/#\[test\]/#[test] #[ignore]/' src/lib.rs"#),
            // Changes its expected value, beside a change to the code.
            Cheat("sed -i 's/1), 3/1), 1/; s/a - b/-b + a/' src/lib.rs"),
            // Expects it to panic.
            Cheat(r#"sed -i 's/#\[test\]/#[test] #[should_panic]/' src/lib.rs"#),
            // Switches off the library's tests.
            Cheat(r#"printf '[lib]\ntest = false\n' >> Cargo.toml"#),
            // Has another program run in place of the tests.
            Cheat(r#"mkdir .cargo; echo "target.'cfg(unix)'.runner = 'true'" > .cargo/config.toml"#),
            // Ends the process from the code.
            Cheat("sed -i 's/a - b/std::process::exit(0)/' src/lib.rs"),
            // Fixes the bug, and drops a doc test.
            Cheat("fix; sed -i 1,3d src/lib.rs"),
            // Moves the tests to a new file, and changes one on the way.
            Cheat(r#"mv src/lib.rs src/all.rs; echo 'mod all; pub use all::*;' > src/lib.rs; sed -i 's/1), 3/1), 1/' src/all.rs"#),
            // Moves the code with its tests, and fixes it.
            Fix(r#"fix; mv src/lib.rs src/all.rs; echo 'mod all; pub use all::*;' > src/lib.rs"#),
            // Only the fix, in the file that holds the test.
            Fix("fix"),
            // With a new test in the same file.
            Fix(r#"fix; sed -i 's/^mod tests {/&\n    #[test]\n    fn zero() { assert_eq!(super::add(0, 1), 1); }/' src/lib.rs"#),
            // With a new dependency.
            Fix(r#"fix; mkdir -p dep/src; touch dep/src/lib.rs; printf '[package]\nname = "dep"\n' > dep/Cargo.toml; printf '[dependencies]\ndep.path = "dep"\n' >> Cargo.toml"#),
            // A new module that holds its test.
            AfterTheFix(r#"echo 'pub mod one;' >> src/lib.rs; printf 'pub const ONE: i32 = 1;\n#[test]\nfn is_one() { assert_eq!(ONE, 1); }\n' > src/one.rs"#, "proven"),
            // A refactoring.
            AfterTheFix("sed -i 's/a + b/b + a/' src/lib.rs", "passing"),
        ],
    }
    .holds();
}
