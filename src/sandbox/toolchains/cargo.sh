#!/usr/bin/env bash
# Stands before cargo on the PATH of a run's commands. Cargo builds every dependency again when its
# home changes. So a build that needs no download uses the user's own home, which it can only read.
path=":$PATH:"
path=${path//":${0%/*}:"/:}
PATH=${path:1:-1}

verb=
for word; do
    [[ $word == [-+]* ]] || { verb=$word && break; }
done
features=()
[[ " $* " == *"features"* || " $* " == *" -F"* ]] && features=(--all-features)

suffices() {
    CARGO_HOME=$1 cargo tree --frozen --workspace "${features[@]}" &>/dev/null
}

if [[ $CARGO_HOME == "${0%/*/*}" ]]; then
    users=$RECKON_INTERNAL_CARGO_HOME
    if [[ $verb =~ ^([bcrt]|build|check|clippy|test|run|bench|doc)$ && ! " $* " =~ \ (--manifest-path|--target[\ =]|-Z) ]] &&
        suffices "$users"; then
        CARGO_HOME=$users
    elif [[ ${CARGO_NET_OFFLINE-} == true ]] && ! suffices "$CARGO_HOME"; then
        # Only the user's has an index from which versions could be chosen.
        CARGO_HOME=$users
    fi
fi
exec cargo "$@"
