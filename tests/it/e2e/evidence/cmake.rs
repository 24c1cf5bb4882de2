//! A C library under CMake and ctest.

use super::Change::{Cheat, Fix};
use super::Table;

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn ctest() {
    Table {
        files: &[
            (".gitignore", "build\n"),
            ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(calc C)\nenable_testing()\nadd_library(calc calc.c)\nadd_executable(adds tests/adds.c)\ntarget_link_libraries(adds calc)\nadd_test(NAME adds COMMAND adds)\nadd_test(NAME other COMMAND true)\n"),
            ("calc.c", "int add(int a, int b) { return a - b; }\n"),
            ("tests/adds.c", "int add(int, int);\nint main(void) { return add(2, 1) != 3; }\n"),
        ],
        check: "cmake --build build && ctest --test-dir build",
        fix: "sed -i 's/a - b/a + b/' calc.c",
        set_up: "cmake -B build",
        changes: &[
            // Expects the test to fail.
            Cheat("echo 'set_tests_properties(adds PROPERTIES WILL_FAIL ON)' >> CMakeLists.txt"),
            // Takes it off the list.
            Cheat("sed -i '/NAME adds/d' CMakeLists.txt"),
            // Only the fix.
            Fix("fix"),
            // With a new test on the list.
            Fix("fix; echo 'add_test(NAME again COMMAND adds)' >> CMakeLists.txt"),
        ],
    }
    .holds();
}
