#!/usr/bin/env bash
# Stands before cargo on the PATH of a run's commands. Cargo builds every dependency again when its
# home changes. So a build that needs no download uses the user's own home, which it can only read.
path=":$PATH:"
path=${path//":${0%/*}:"/:}
PATH=${path:1:-1}

case " $* " in
*" --manifest-path"* | *" --target"[\ =]* | *" -Z"*) ;;
" "[bcrt]" "* | " build "* | " check "* | " clippy "* | " test "* | " run "* | " bench "* | " doc "*)
    features=()
    [[ " $* " == *"features"* || " $* " == *" -F"* ]] && features=(--all-features)
    if [[ $CARGO_HOME == "${0%/*/*}" ]] &&
        CARGO_HOME=$RECKON_INTERNAL_CARGO_HOME cargo tree --frozen --workspace "${features[@]}" &>/dev/null; then
        CARGO_HOME=$RECKON_INTERNAL_CARGO_HOME
    fi
    ;;
esac
exec cargo "$@"
