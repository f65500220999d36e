#!/usr/bin/env bash
# Runs clang-tidy on the C files given, from the top of the checkout, with build-lint/'s flags.
# ANALYZER_STEPS bounds the search for faults in each function, which takes most of the time.
set -euo pipefail

flags=(-Wno-unknown-warning-option -Xclang -analyzer-config -Xclang
    "max-nodes=${ANALYZER_STEPS:-225000}")

# tidy BUILD_FOLDER [OPTION...]
tidy() {
    xargs -r -n 4 -P "$(getconf _NPROCESSORS_ONLN)" \
        clang-tidy -p "$1" --quiet "${flags[@]/#/--extra-arg=}" "${@:2}" 2>&1 |
        sed '/warnings\{0,1\} generated/d'
}

# Another system's files need its headers, which ./dev aarch64 and ./dev windows install.
if [[ $(uname -m) == x86_64 ]]; then
    foreign=/arm/
    if [[ -d /usr/aarch64-linux-gnu/include ]]; then
        printf '%s\n' "$@" | sed -n '\|/arm/|p' |
            tidy build-lint --extra-arg=--target=aarch64-linux-gnu
    fi
else
    foreign=/x86/
fi
if [[ -e build-windows/compile_commands.json ]]; then
    printf '%s\n' "$@" | sed -n '/windows[./]/p' | tidy build-windows
fi
printf '%s\n' "$@" | sed "\\|$foreign|d; /windows[./]/d" | tidy build-lint
