#!/usr/bin/env bash
# usage: scripts/fuzz.sh SECONDS [NAME...]
# Runs the fuzzers in build-fuzz/, one on each core. Corpora and crashes stay in build-fuzz/work/.
set -euo pipefail

seconds=$1
shift
export FUZZ_SEEDS=$PWD/build-fuzz/work
export FUZZ_MODEL=$FUZZ_SEEDS/floats.gguf
programs=$PWD/build-fuzz/tests/fuzz
(($# > 0)) || set -- header rotation imatrix manifest assign list text template convert checkpoint npz \
    card chat store questions

"$programs/make_seeds"
cd "$FUZZ_SEEDS"
# shellcheck disable=SC2016 # the inner shell expands these
printf '%s\n' "$@" | xargs -P "$(getconf _NPROCESSORS_ONLN)" -I {} bash -c '
    if "$1/fuzz_$3" "$3" -max_total_time="$2" -timeout=20 -artifact_prefix="$3-" 2>"$3.log"; then
        echo "$3: $(grep "^Done" "$3.log")"
    else
        tail -n 60 "$3.log"
        exit 1
    fi' fuzz "$programs" "$seconds" {}
