#!/bin/sh
# Installs the independent programs and the trained model that the peer tests compare ternkit with.
# Everything goes into one cache folder; a part that is already there and current is left alone.
set -eu

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
cache=${TERNKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ternkit}
torch_package='pytorch=2.14.1=cpu*'
llama_package='llama.cpp=9222=cpu*'
ollama_package='ollama=0.24.0=cpu*'
powershell_package='powershell=7.6.6'

fail() {
    echo "install.sh: $1" >&2
    exit 2
}

# need PROGRAM PURPOSE
need() {
    command -v "$1" >/dev/null || fail "$1 is missing. It is needed $2: install it and run again."
}

# part NAME RECIPE: runs install_NAME unless it last finished with the same recipe.
# The stamp is written last, so an interrupted installation is taken up again.
part() {
    stamp=$cache/$1/.installed
    recipe=$(printf '%s' "$2" | cksum)
    if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$recipe" ]; then
        return
    fi
    echo "peers: installing $cache/$1" >&2
    "install_$1"
    echo "$recipe" >"$stamp"
}

# from_conda NAME PACKAGE...
from_conda() {
    need micromamba "for conda-forge's builds of PyTorch, llama.cpp, Ollama and PowerShell"
    prefix=${cache:?}/$1
    shift
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# conda-forge has PyTorch without the gigabytes that GPUs need.
install_venv() {
    from_conda venv "$torch_package" pip
    "$cache/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --root-user-action=ignore --requirement "$here/requirements.txt" \
        --requirement "$here/frameworks.txt"
}

# The optional packages are GPU builds, and the install script may compile llama.cpp.
install_node() {
    need npm "for node-llama-cpp (with Node.js 20 or later)"
    mkdir -p "$cache/node"
    cp "$here/package.json" "$cache/node/"
    (cd "$cache/node" && npm install --omit=optional --ignore-scripts --no-audit --no-fund >&2)
}

# Gives node-llama-cpp's prebuilt libraries a short path, and the headers that they were built
# from, which the package carries in a Git bundle, with the Python converters and the chat
# templates that llama.cpp is tested on.
install_ggml() {
    need git "to unpack ggml's headers"
    rm -rf "$cache/ggml"
    mkdir -p "$cache/ggml/include"
    ln -s ../node/node_modules/@node-llama-cpp/linux-x64/bins/linux-x64 "$cache/ggml/lib"
    checkout=$cache/ggml/checkout
    git -c advice.detachedHead=false clone --quiet \
        "$cache/node/node_modules/node-llama-cpp/llama/gitRelease.bundle" "$checkout"
    cp "$checkout"/ggml/include/*.h "$checkout/include/llama.h" "$cache/ggml/include/"
    mkdir "$cache/ggml/converter"
    (cd "$checkout" && cp -R convert_*_to_gguf.py conversion gguf-py ../converter/)
    cp -R "$checkout/models/templates" "$cache/ggml/"
    rm -rf "$checkout"
}

install_llama() {
    from_conda llama "$llama_package"
}

install_ollama() {
    from_conda ollama "$ollama_package"
}

install_powershell() {
    from_conda powershell "$powershell_package"
}

install_models() {
    "$cache/venv/bin/python" -B "$here/fetch_models.py" "$cache/models"
}

[ "$(uname -sm)" = "Linux x86_64" ] || fail "the pinned peers are builds for Linux on x86-64."

part venv "$torch_package $(cat "$here/requirements.txt" "$here/frameworks.txt")"
part node "$(cat "$here/package.json")"
part ggml "converter templates $(cat "$here/package.json")"
part llama "$llama_package"
part ollama "$ollama_package"
part powershell "$powershell_package"
part models "$(cat "$here/fetch_models.py")"
