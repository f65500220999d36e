"""./dev bench: every speed and memory target, each beside its limit and its peer."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import HEADING, Bench, Command, Job, Peer, Sample, table_row

TESTS = Path(__file__).resolve().parents[1]
BUILD = TESTS.parent / "build"
PROGRAMS = BUILD / "tests"
THREADS = "2"
RELEASE = "2d0521b"
TIMING = {"KERNEL_TIMES": "1"}

# Replicas, as (blocks, vocabulary). A block has 0.38 billion weights.
Shape = tuple[int, int]
FULL: Shape = (64, 248320)
SMALL: Shape = (4, 248320)
TENTH: Shape = (1, 248320)
QUARTER: Shape = (16, 62080)
ONE_GB_OF_F16: Shape = (1, 11520)
TEN_GB_OF_F16: Shape = (13, 3072)


LARGER_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# A file that was just written is cached in small pages; one that gguf-run has read, in huge ones.
REREAD = ", read again from disk"
# conda-forge builds b9222 for SSE3 alone, so it competes only where it uses its BLAS, in scoring.
LIBLLAMA = {"v0.9.0": "ggml/lib/libllama.v0.9.0.so", "b9222": "llama/lib/libllama.so"}


def cached(path: str) -> Path:
    return Path(os.environ["TERNKIT_CACHE"]) / path


def llama(tool: str) -> Path:
    return cached("llama/bin") / tool


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def build_release() -> Path:
    """Release 0.2.0, from the repository's history. Gives the folder of its tools."""
    folder = cached("release")
    if (folder / "bin" / "gguf-run").exists():
        return folder / "bin"
    script = f"""rm -rf "$1" && mkdir -p "$1/source" &&
        git archive {RELEASE} | tar -x -C "$1/source" &&
        cmake -S "$1/source" -B "$1" &&
        cmake --build "$1" --target ternkit_shared gguf-quantize gguf-run --parallel 2"""
    subprocess.run(
        ["sh", "-c", script, "sh", folder], cwd=TESTS.parent, check=True, stdout=subprocess.DEVNULL
    )
    return folder / "bin"


def larger_model() -> str:
    hf = Path(sys.executable).with_name("hf")
    patterns = ["--include", "*.json", "--include", "model.safetensors"]
    subprocess.run(
        [hf, "download", LARGER_MODEL, *patterns, "--quiet"], check=True, stdout=subprocess.DEVNULL
    )
    return f"hf:{LARGER_MODEL}"


@dataclass(frozen=True)
class Suite:
    bench: Bench
    full: bool
    only: str

    @contextmanager
    def replica(self, type_name: str, shape: Shape, *options: str) -> Iterator[Path]:
        """A file that is written and synced beforehand, so that its writing times nothing."""
        path = self.bench.output.with_name(f"{type_name}-{shape[0]}{''.join(options)}.gguf")
        program = PROGRAMS / "bench_replica"
        subprocess.run([program, path, type_name, *map(str, shape), *options], check=True)
        os.sync()
        yield path
        path.unlink()

    def time(self, job: Job) -> None:
        if re.search(self.only, job.name):
            print(table_row(job, self.bench.race(job)), flush=True)

    def write(self, tool: str, source: Path, *options: str) -> Command:
        return [*tool.split(), source, self.bench.output, *options, "--no-sync"]

    def convert(self, name: str, source: Path, type_name: str, within: float = 1.3) -> None:
        self.time(Job(name, self.write("gguf-quantize", source, type_name), [source], within))

    def quantizer(self, source: Path, speedup: float, type_name: str = "TQ2_0") -> Peer:
        command: Command = [
            llama("llama-quantize"),
            "--pure",
            source,
            self.bench.output,
            type_name,
            THREADS,
        ]
        return Peer("llama-quantize", command, speedup)

    def headers(self) -> None:
        with self.replica("Q2_0", FULL if self.full else SMALL) as pack:
            peer = Peer("ggml's parser", [PROGRAMS / "bench_ggml_header", pack], 1)
            self.time(Job("gguf-inspect", ["gguf-inspect", pack], peer=peer))
            self.time(Job("gguf-hadamard check", ["gguf-hadamard", "check", pack], peer=peer))
            self.convert("Q2_0 to PQ2_0", pack, "PQ2_0")
            self.convert("Q2_0 to PTQ1_0", pack, "PTQ1_0")

    def pack_jobs(self, pack: Path, other: Path) -> list[Job]:
        edit = self.write("gguf-edit", pack, "--set", "general.name=edited")
        against: Command = ["gguf-verify", other, "--against", pack]
        return [
            Job("PQ2_0 to PTQ1_0", self.write("gguf-quantize", pack, "PTQ1_0"), [pack], 1.3),
            Job("PQ2_0 to Q2_0", self.write("gguf-quantize", pack, "Q2_0"), [pack], 1.3),
            Job("PTQ1_0 to PQ2_0", self.write("gguf-quantize", other, "PQ2_0"), [other], 1.3),
            Job("PTQ1_0 to Q2_0", self.write("gguf-quantize", other, "Q2_0"), [other], 1.3),
            Job("gguf-repack", self.write("gguf-repack", pack, "--layout", "4x8"), [pack], 1.3),
            Job("gguf-edit", edit, [pack], 1.3),
            Job("gguf-verify", ["gguf-verify", pack], [pack], 3, scales=True),
            Job("gguf-inspect --stats", ["gguf-inspect", pack, "--stats"], [pack], 3, scales=True),
            Job("gguf-hash --weights", ["gguf-hash", pack, "--weights"], [pack], 3, scales=True),
            Job(
                "gguf-diff",
                ["gguf-diff", pack, other],
                [pack, other],
                3,
                scales=True,
                mebibytes=128,
            ),
            Job("gguf-verify --against", against, [pack, other], 10, scales=True, mebibytes=128),
        ]

    def packs(self) -> None:
        shape = FULL if self.full else SMALL
        with self.replica("PQ2_0", shape) as pack, self.replica("PTQ1_0", shape) as other:
            for job in self.pack_jobs(pack, other):
                self.time(job)
        with self.replica("Q2_0_LEGACY", shape) as legacy:
            self.convert("legacy to PQ2_0", legacy, "PQ2_0")

    def floats(self) -> None:
        for size, shape in [("1 GB", ONE_GB_OF_F16), ("10 GB", TEN_GB_OF_F16)][: 1 + self.full]:
            with self.replica("F16", shape, "--plain") as source:
                for type_name in "PQ2_0", "PTQ1_0":
                    command = self.write("gguf-quantize", source, type_name)
                    peer = self.quantizer(source, 12)
                    self.time(Job(f"{size} of F16 to {type_name}", command, [source], 1.5, peer))
        with self.replica("F16", ONE_GB_OF_F16, "--plain", "--gaussian") as source:
            command = self.write("gguf-quantize", source, "PQ2_0", "--lossy", "--pure")
            self.time(
                Job("1 GB of F16, --lossy", command, peer=self.quantizer(source, 5), scales=True)
            )

    def k_quants(self) -> None:
        with self.replica("F16", ONE_GB_OF_F16, "--plain", "--gaussian") as source:
            for type_name in "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ3_S", "IQ4_NL", "IQ4_XS":
                command = self.write("gguf-quantize", source, type_name, "--pure")
                peer = self.quantizer(source, 4, type_name)
                self.time(Job(f"1 GB of F16 to {type_name}", command, peer=peer))
        with self.replica("PQ2_0", FULL if self.full else SMALL) as pack:
            command = self.write("gguf-quantize", pack, "--for", "ollama@0.24")
            self.time(Job("PQ2_0 --for ollama@0.24", command, [pack], 2.5))

    def checkpoints(self) -> None:
        folder = self.bench.output.with_name("checkpoint")
        shape = TEN_GB_OF_F16 if self.full else ONE_GB_OF_F16
        with self.replica("F16", shape, "--plain") as source:
            export: Command = ["gguf-export", source, folder, "--format", "hf", "--type", "BF16"]
            subprocess.run([*export, "--quiet"], check=True)
        runner = TESTS / "peers" / "harness" / "run_converter.py"
        converters = cached("ggml/converter")
        script: Command = [sys.executable, runner, converters, folder]
        options: Command = ["--outfile", self.bench.output, "--no-mtp", "--outtype"]
        for type_name, theirs in ("BF16", "bf16"), ("F16", "f16"), ("PQ2_0", "tq2_0"):
            peer = Peer("convert_hf_to_gguf.py", [*script, *options, theirs], 5)
            self.load(f"BF16 checkpoint to {type_name}", folder, type_name, peer)
        with self.replica("PQ2_0", FULL if self.full else SMALL) as pack:
            subprocess.run(["gguf-export", pack, folder, "--format", "mlx", "-fq"], check=True)
        self.load("MLX pack to PQ2_0", folder, "PQ2_0", None)
        shutil.rmtree(folder)

    def load(self, name: str, folder: Path, type_name: str, peer: Peer | None) -> None:
        command = self.write("gguf-quantize", folder, type_name)
        self.time(Job(name, command, sorted(folder.iterdir()), 1.5, peer, mebibytes=128))

    def rotations(self) -> None:
        shape = QUARTER if self.full else ONE_GB_OF_F16
        with self.replica("PQ2_0", shape) as pack, self.replica("F16", shape, "--plain") as plain:
            copy = Peer(
                "cp of the output", ["cp", "--reflink=never", plain, self.bench.output], 1 / 1.5
            )
            self.convert("PQ2_0 to F16", pack, "F16", 1.5)
            self.time(
                Job("unfold to F16", self.write("gguf-hadamard unfold", pack), [pack], 1.5, copy)
            )
            self.time(Job("fold F16", self.write("gguf-hadamard fold", plain), [plain], 1.5))

    def hashes(self) -> None:
        with self.replica("F16", ONE_GB_OF_F16, "--plain") as source:
            for option in "--xxh64", "--sha256":
                peer = Peer("llama-gguf-hash", [llama("llama-gguf-hash"), option, source], 3)
                self.time(
                    Job(f"gguf-hash {option}, 1 GB", ["gguf-hash", source, option], peer=peer)
                )

    def memory(self) -> None:
        """The table's jobs again on a tenth of the size, with the same header."""
        with self.replica("PQ2_0", TENTH) as pack, self.replica("PTQ1_0", TENTH) as other:
            print("\nPeak MiB at a tenth of the size:")
            for job in self.pack_jobs(pack, other):
                sample = Sample()
                self.bench.run(job.command, sample)
                print(f"  {job.name:24}{sample.mebibytes:.0f}", flush=True)

    def kernels(self) -> None:
        print(flush=True)
        build_release()
        subprocess.run([PROGRAMS / "test_kernels"], env=os.environ | TIMING, check=True)
        subprocess.run([PROGRAMS / "bench_transform"], check=True)
        subprocess.run([PROGRAMS / "bench_matmul"], check=True)

    def forward(self) -> None:
        with self.replica("PQ2_0", FULL if self.full else SMALL) as pack:
            print(flush=True)
            subprocess.run([PROGRAMS / "bench_forward", pack], check=True)

    def backward(self) -> None:
        print(flush=True)
        subprocess.run([PROGRAMS / "bench_backward", larger_model()], check=True)

    def training(self) -> None:
        """A step of distillation, for a ternary model, for Q4_0, and for parts of the 27B."""
        for options in (["PQ2_0", "--lossy", "--fold", "--allow-errors"], ["Q4_0"]):
            command = self.write("gguf-quantize", Path(larger_model()), *options, "-fq")
            subprocess.run(command, check=True)
            print(options[0], end=": ", flush=True)
            subprocess.run([PROGRAMS / "bench_training", self.bench.output], check=True)
        for name, shape in ("4 layers of the 27B", (4, 2048)), ("with its head", SMALL):
            with self.replica("PQ2_0", shape) as pack:
                print(name, end=": ", flush=True)
                subprocess.run([PROGRAMS / "bench_training", pack], check=True)

    def run_model(
        self, name: str, model: Path, job: str, count: int, speedup: float, builds: list[str]
    ) -> None:
        """Without builds of llama.cpp, the peer is the release."""
        is_reread = name.endswith(REREAD)
        if is_reread:
            evict(model)
        else:
            subprocess.run(["cat", model], check=True, stdout=subprocess.DEVNULL)  # into the cache
        text = self.bench.output.with_name("text")
        text.write_text((TESTS / "peers" / "passage.txt").read_text() * 4 * count)
        options: Command = (
            ["--text", text, "--chunks"] if job == "score" else ["--prompt", "Once", "-n"]
        )
        script: Command = [sys.executable, TESTS / "bench" / "llama_run.py"]
        peer = None
        for build in builds:
            theirs: Command = [*script, cached(LIBLLAMA[build]), model, job, str(count), THREADS]
            peer = Peer(build, theirs, speedup, peer)
        command: Command = ["gguf-run", job, model, *options, str(count)]
        peer = peer or Peer("0.2.0", [build_release() / "gguf-run", *command[1:]], 1)
        self.time(Job(f"{job} {name}", command, peer=peer, mebibytes=2048, warms_up=is_reread))

    def scores(self) -> None:
        model = self.bench.output.with_name("model.gguf")
        for type_name in "Q8_0", "Q6_K", "Q4_K_M", "IQ4_XS", "Q4_0", "F16":
            name = f"SmolLM2-1.7B, {type_name}"
            if re.search(self.only, f"score {name}\ngenerate {name}"):
                subprocess.run(
                    ["gguf-quantize", larger_model(), model, type_name, "-fq"], check=True
                )
                builds = [] if type_name == "F16" else list(LIBLLAMA)
                self.run_model(name, model, "score", 1, 2, builds)
                for state in "", REREAD:
                    self.run_model(name + state, model, "generate", 48, 1, ["v0.9.0"])
        with self.replica("Q2_0", (4, 11520)) as pack:
            self.run_model("4 layers of the 27B, Q2_0", pack, "score", 1, 5, ["v0.9.0"])
            self.run_model("4 layers of the 27B, Q2_0", pack, "generate", 48, 1, ["v0.9.0"])
        if self.full:
            with self.replica("PQ2_0", FULL) as pack:
                self.run_model("the 27B, PQ2_0", pack, "score", 1, 0, [])

    def calibration(self) -> None:
        """Layers cost alike, so only the first is timed, unless --full. The vocabulary's share of
        the time is then larger than in the whole model."""
        whole, model = (self.bench.output.with_name(name) for name in ("whole.gguf", "model.gguf"))
        subprocess.run(["gguf-quantize", larger_model(), whole, "BF16", "-fq"], check=True)
        layers = 24 if self.full else 1
        cut = [f"--drop=blk.{layer}" for layer in range(layers, 24)]
        subprocess.run(
            ["gguf-edit", whole, model, "--set", f"llama.block_count={layers}", *cut, "-fq"],
            check=True,
        )
        text = self.bench.output.with_name("text")
        text.write_text("".join(p.read_text() for p in sorted(TESTS.parent.glob("docs/*.md"))))
        options = ["Q2_K", "--calibrate", str(text), "--chunks", "24"]
        command = self.write("gguf-quantize", model, *options)
        peer = Peer("0.2.0", [build_release() / "gguf-quantize", *command[1:]], 1.5)
        name = f"calibrate {layers} of SmolLM2-1.7B's 24 layers"
        self.time(Job(name, command, peer=peer, mebibytes=2048, warms_up=False))


def main() -> None:
    parts = ["headers", "packs", "floats", "k_quants", "checkpoints", "rotations", "hashes"]
    parts += ["memory", "kernels", "forward", "backward", "training", "scores", "calibration"]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(parts)} (default: all)")
    parser.add_argument("--full", action="store_true", help="use a replica of the whole 27B")
    parser.add_argument("--only", default="", metavar="REGEX", help="time only the matching jobs")
    parser.add_argument("--rounds", type=int, help="timed rounds (default: 7, and 3 with --full)")
    parser.add_argument("--scratch", type=Path, default=BUILD, help="where the files go")
    options = parser.parse_args()
    if set(options.parts) - set(parts):
        parser.error(f"the parts are: {' '.join(parts)}")

    needed, free = 32 if options.full else 8, shutil.disk_usage(options.scratch).free / 1e9
    if free < needed:
        parser.error(f"this needs {needed} GB, and {options.scratch} has {free:.0f}: use --scratch")
    os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ["OMP_NUM_THREADS"] = THREADS
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as folder:
        bench = Bench(
            PROGRAMS, Path(folder) / "out.gguf", options.rounds or (3 if options.full else 7)
        )
        suite = Suite(bench, options.full, options.only)
        print(HEADING, flush=True)
        for part in options.parts or parts:
            getattr(suite, part)()


if __name__ == "__main__":
    main()
