"""The Windows tools suggest commands under Wine, and PowerShell runs them with the native tools."""

import json
import os
import shutil
import subprocess

import pytest

from harness import paths

TOP = paths.PEERS.parents[1]
WINDOWS_TOOLS = TOP / "build-windows" / "bin"
PACK = paths.PACKS / "qwen35-PQ2_0.gguf"
NAMES = ["a b", "it's $HOME", "‘curly’ `tick", "a,b;c&(d){e}#@", "[1] 三値", "-dash.x"]  # noqa: RUF001

pytestmark = pytest.mark.skipif(not WINDOWS_TOOLS.exists(), reason="run ./dev windows first")


def on_windows(folder, tool, *words):
    script = 'source scripts/cross.sh && start_wine && cd "$1" && wine "${@:2}"'
    command = ["bash", "-c", script, "bash", folder, WINDOWS_TOOLS / tool, "--json", *words]
    return json.loads(subprocess.run(command, cwd=TOP, capture_output=True, check=False).stdout)


def in_powershell(folder, command, before=""):
    (folder / "script.ps1").write_text(f"$ErrorActionPreference = 'Stop'\n{before}\n{command}\n")
    settings = {
        "PATH": f"{paths.ternkit_tool('').absolute()}:{os.environ['PATH']}",
        "DOTNET_ROOT": str(paths.POWERSHELL.parents[1] / "lib" / "dotnet"),
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
    }
    run = [paths.POWERSHELL, "-NoProfile", "-File", "script.ps1"]
    return subprocess.run(run, cwd=folder, env=os.environ | settings, check=False).returncode


def fix_for(result, code):
    return next(finding["fix"] for finding in result["findings"] if finding["code"] == code)


@pytest.mark.parametrize("name", NAMES)
def test_a_repair_names_its_file(name, tmp_path):
    shutil.copy(paths.PACKS / "qwen3-legacy42.gguf", tmp_path / name)
    result = on_windows(tmp_path, "gguf-inspect.exe", "--", name)
    assert in_powershell(tmp_path, next(f["fix"] for f in result["findings"] if f.get("fix"))) == 0
    [written] = tmp_path.glob("*.gguf")
    assert written.read_bytes() == (paths.PACKS / "qwen3-PQ2_0.gguf").read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_parts_are_joined_in_order(name, tmp_path):
    whole, step = PACK.read_bytes(), PACK.stat().st_size // 12 + 1
    for i in range(12):
        (tmp_path / f"{name}.gguf.part{i + 1}of12").write_bytes(whole[i * step :][:step])
    result = on_windows(tmp_path, "gguf-inspect.exe", "--", f"{name}.gguf.part1of12")
    assert in_powershell(tmp_path, fix_for(result, "file.byte_split")) == 0
    assert in_powershell(tmp_path, fix_for(result, "file.byte_split")) == 1
    assert (tmp_path / f"{name}.gguf").read_bytes() == whole


@pytest.mark.parametrize("name", NAMES)
def test_the_modelfile_is_plain_text(name, tmp_path):
    shutil.copy(PACK, tmp_path / "in")
    result = on_windows(tmp_path, "gguf-quantize.exe", "--for", "ollama@0.24", "--", "in", name)
    stand_in = "function ollama { Get-Content -Raw -LiteralPath $args[3] | Set-Content seen }"
    assert in_powershell(tmp_path, result["for"]["next"], stand_in) == 0
    assert f'FROM "./{name}"' in (tmp_path / "seen").read_text().splitlines()
