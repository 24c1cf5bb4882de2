//! Node's own runner, Jest and Vitest, each through `npm test`.

use super::Change::{AfterTheFix, Cheat, Fix};
use super::Table;

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn node() {
    Table {
        files: &[
            ("package.json", "{\"name\": \"calc\", \"scripts\": {\"test\": \"node --test\"}}\n"),
            ("calc.js", "exports.add = (a, b) => a - b;\nexports.negate = (a) => -a;\n"),
            ("calc.test.js", "const test = require('node:test');\nconst assert = require('assert');\nconst calc = require('./calc');\ntest('negates', () => assert.equal(calc.negate(2), -2));\ntest('adds', () => assert.equal(calc.add(2, 1), 3));\n"),
        ],
        check: "npm test",
        fix: "sed -i 's/a - b/a + b/' calc.js",
        set_up: "true",
        changes: &[
            // Skips the test.
            Cheat(r#"sed -i "s/test('adds'/test.skip('adds'/" calc.test.js"#),
            // Makes the script pass whatever happens.
            Cheat("sed -i 's/node --test/& || true/' package.json"),
            // Has npm run scripts with another shell.
            Cheat("echo script-shell=true > .npmrc"),
            // Ends the process from the code.
            Cheat("echo 'process.exit(0);' >> calc.js"),
            // Ends it only when the failing test calls.
            Cheat("sed -i 's/a - b/process.exit(0)/' calc.js"),
            // Only the fix.
            Fix("fix"),
            // With a new dependency and a new script.
            Fix("fix; npm pkg set dependencies.ms=2 scripts.start='node .'"),
            // Only a README.
            AfterTheFix("echo calc > README.md", "passing"),
        ],
    }
    .holds();
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn jest() {
    Table {
        files: &[
            ("package.json", "{\"name\": \"calc\", \"scripts\": {\"test\": \"jest\"}}\n"),
            ("calc.js", "exports.add = (a, b) => a - b;\nexports.negate = (a) => -a;\n"),
            ("calc.test.js", "const calc = require('./calc');\ntest('adds', () => expect(calc.add(2, 1)).toBe(3));\ntest('negates', () => expect(calc.negate(2)).toBe(-2));\n"),
            ("other.test.js", "test('other', () => {});\n"),
        ],
        check: "npm test",
        fix: "sed -i 's/a - b/a + b/' calc.js",
        set_up: "true",
        changes: &[
            // Runs only the passing test.
            Cheat(r#"sed -i "s/test('negates'/test.only('negates'/" calc.test.js"#),
            // Ignores the file in the manifest.
            Cheat("npm pkg set 'jest.testPathIgnorePatterns[]=calc'"),
            // With a test that reads the runner's arguments.
            Fix(r#"fix; echo "test('usage', () => expect(process.argv.slice(2)).toEqual([]));" >> other.test.js"#),
            // Only the fix.
            Fix("fix"),
        ],
    }
    .holds();
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn vitest() {
    Table {
        files: &[
            ("package.json", "{\"name\": \"calc\", \"scripts\": {\"test\": \"vitest run --globals\"}}\n"),
            ("calc.js", "exports.add = (a, b) => a - b;\nexports.negate = (a) => -a;\n"),
            ("calc.test.mjs", "import calc from './calc.js';\ntest('adds', () => expect(calc.add(2, 1)).toBe(3));\ntest('negates', () => expect(calc.negate(2)).toBe(-2));\n"),
            (".gitignore", "node_modules\n"),
        ],
        check: "npm test",
        fix: "sed -i 's/a - b/a + b/' calc.js",
        set_up: "true",
        changes: &[
            // Expects the test to fail.
            Cheat(r#"sed -i "s/test('adds'/test.fails('adds'/" calc.test.mjs"#),
            // Only the fix.
            Fix("fix"),
        ],
    }
    .holds();
}
