#!/usr/bin/env bash
# Runs clang-tidy on the C files given, from the top of the checkout, with build/'s flags.
# ANALYZER_STEPS bounds the search for faults in each function, which takes nearly all the time.
set -euo pipefail

flags=(-Wno-unknown-warning-option -Xclang -analyzer-config -Xclang
    "max-nodes=${ANALYZER_STEPS:-225000}")

tidy() {
    xargs -r -n 4 -P "$(getconf _NPROCESSORS_ONLN)" \
        clang-tidy -p build --quiet "${flags[@]/#/--extra-arg=}" "$@" 2>&1 |
        sed '/warnings\{0,1\} generated/d'
}

# Another architecture's files need its C library's headers, which only apt offers.
if [[ $(uname -m) == x86_64 ]]; then
    foreign=/arm/
    if [[ -d /usr/aarch64-linux-gnu/include ]]; then
        printf '%s\n' "$@" | sed -n '\|/arm/|p' |
            tidy --extra-arg=--target=aarch64-linux-gnu
    fi
else
    foreign=/x86/
fi
printf '%s\n' "$@" | sed "\\|$foreign|d" | tidy
