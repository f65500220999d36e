"""For each path on standard input, do with that model what llama-server does with its chat template
as it starts, in the build whose libllama the argument names. Prints a line for each, as
try_libllama does."""

import ctypes
import sys
from ctypes import c_bool, c_void_p
from pathlib import Path

from harness import try_libllama
from harness.run_libllama import load_model

EXAMPLE = (
    "_Z26common_chat_format_examplePK21common_chat_templatesbRKSt3mapINSt7__cxx1112basic_string"
    "IcSt11char_traitsIcESaIcEEES8_St4lessIS8_ESaISt4pairIKS8_S8_EEE"
)
THINKS = "_Z45common_chat_templates_support_enable_thinkingPK21common_chat_templates"


def start(llama: ctypes.CDLL, path: str) -> None:
    model = load_model(llama, path)
    if model is None:
        raise RuntimeError("not loaded")
    common, templates = try_libllama.parse_template(Path(sys.argv[1]).parent, model)
    no_settings = (c_void_p * 6)()  # an empty std::map, whose ends point at its own header
    no_settings[3] = no_settings[4] = ctypes.addressof(no_settings) + 8
    common[EXAMPLE]((c_void_p * 4)(), templates, c_bool(True), no_settings)
    common[THINKS](templates)


if __name__ == "__main__":
    try_libllama.main(start)
