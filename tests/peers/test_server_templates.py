"""gguf-verify --for passes a chat template only if that build's llama-server takes it.

Both builds are driven through the calls that the server makes as it starts, and a few files go to
b9222's server itself. measure_slips.py --templates tries many more."""

import pytest

from harness import llama_server, models, template_slips, tools, trials
from harness.slips import Slip

SAMPLE = 300
REFUSED_BY_B9222 = {"IFM-K2-Horizon", "google-translategemma-4b-it", "muse-spark", "tencent-Hy3"}


def test_published_templates():
    published = template_slips.published().items()
    slips = [Slip(name, models.with_template("llama", text)) for name, text in published]
    everything = trials.try_all(slips, "try_templates")
    assert [t for t in everything if bool(t.failure) != bool(t.errors + t.doubts)] == []
    assert {(t.runtime, t.slip) for t in everything if t.failure} == {
        ("llama.cpp@b9222", name) for name in REFUSED_BY_B9222
    }


def test_no_false_pass():
    everything = trials.try_all(template_slips.sample(SAMPLE), "try_templates")
    assert [trial for trial in everything if trial.is_false_pass] == []
    assert sum(bool(trial.failure) for trial in everything) > SAMPLE / 2
    assert sum(trial.is_false_alarm for trial in everything) < len(everything) / 8


@pytest.mark.parametrize(
    ("use", "starts"),
    [
        ("", True),
        ("{{ 'a' | wordwrap if false }}", True),
        ("{{ 'a' | wordwrap }}", False),
        ("{{ '{}'.format(1) }}", False),
        ("{% if true %}", False),
    ],
)
def test_the_server_itself(use, starts, tmp_path):
    """The models differ only in their templates, so that is what it refuses."""
    path = models.with_template("llama", use + models.TEMPLATE).save(tmp_path / "model.gguf")
    assert (tools.attempt("gguf-verify", path, "--for", "llama.cpp@b9222").status == 0) == starts
    if starts:
        with llama_server.serve(path) as server:
            request = {"messages": [{"role": "user", "content": "Hi"}]}
            assert server.ask("apply-template", request)["prompt"].endswith("assistant\n")
    else:
        with pytest.raises(llama_server.StartError, match=r"^status 1:"), llama_server.serve(path):
            pass
