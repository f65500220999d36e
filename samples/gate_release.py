"""Refuse a release unless each of its models is a valid, folded file that llama.cpp loads.

    python gate_release.py FOLDER

gguf-verify must be on the PATH, and its schema describes the members that are read here. Add --run
to its options to catch a model that talks nonsense too.
"""

import json
import subprocess
import sys


def objections(folder: str) -> list[str]:
    command = ["gguf-verify", folder, "--for", "llama.cpp", "--require", "rotation", "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    for file in report.get("files", []):
        print("passed" if file["ok"] else "FAILED", json.dumps(file["file"]))
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    return [f"{error['code']}: {json.dumps(error['message'])}" for error in errors]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(objections(sys.argv[1])) or 0)
