# shellcheck shell=bash
# What ./dev and the scripts share. Source it from the top of the checkout.

# shellcheck source=scripts/packages.sh
source scripts/packages.sh

cache=${TERNKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ternkit}
cores=$(getconf _NPROCESSORS_ONLN)

# once NAME FUNCTION [ARGUMENT...] runs the function in an empty folder, unless it has already
# succeeded with the same body and arguments. Its output is printed only if it fails.
once() (
    local stamp=$cache/stamps/$1 work=$cache/work-$1 recipe
    recipe=$(declare -f "$2" && echo "${*:3}")
    [[ $(cat "$stamp" 2>/dev/null) != "$recipe" ]] || exit 0
    echo "Preparing $1 in $cache"
    rm -rf "$work" "$stamp"
    mkdir -p "$work" "$cache/stamps"
    cd "$work" || exit
    exec 3>&2 >log 2>&1
    trap '(($? == 0)) || tail -n 30 "$work/log" >&3' EXIT
    "${@:2}"
    echo "$recipe" >"$stamp"
    rm -rf "$work"
)

# compile FOLDER TARGET...
compile() {
    cmake --build "$1" --parallel "$cores" --target "${@:2}" >/dev/null
}

# run_suites FOLDER [CTEST OPTION...]
run_suites() (
    # Suites run side by side, so a thread that spins while it waits takes a core from another.
    export OMP_WAIT_POLICY=passive
    cd "$1" && ctest --parallel "$cores" --output-on-failure --no-tests=error "${@:2}"
)
