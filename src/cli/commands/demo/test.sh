#!/usr/bin/env bash
failed=0
check() {
  got=$(bash slug.sh "$1")
  [ "$got" = "$2" ] || { echo "FAIL: '$1' gave '$got', not '$2'"; failed=1; }
}
check "hello world" hello-world
check "Hello World" hello-world
check "wait... what" wait-what
exit "$failed"
