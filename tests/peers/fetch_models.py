"""Download the real models that the peer tests use, into the folder given as the argument."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHECKPOINT_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
PUBLISHED = "prism-ml/Ternary-Bonsai-2-2B-gguf"


def fetch_trained(models: Path) -> None:
    """Fill smollm2/, the checkpoint. The tests import it afresh, since ternkit may have changed."""
    for name in CHECKPOINT_FILES:
        hf_hub_download(TRAINED, name, local_dir=models / "smollm2")


def fetch_published(models: Path) -> None:
    """Fill published/ with a real ternary pack if the hub serves it. One try per cache."""
    folder = models / "published"
    if folder.exists():
        return
    try:
        snapshot_download(PUBLISHED, allow_patterns=["*PQ2_0*.gguf"], local_dir=folder)
    except OSError:
        print(
            f"{PUBLISHED} did not download, so its test will be skipped. "
            f"To try again, remove {models} and run install.sh.",
            file=sys.stderr,
        )
    folder.mkdir(exist_ok=True)


def main() -> None:
    models = Path(sys.argv[1])
    models.mkdir(parents=True, exist_ok=True)
    fetch_trained(models)
    fetch_published(models)


if __name__ == "__main__":
    main()
