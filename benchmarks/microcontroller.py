"""Tiny networks in integer C: `python -m benchmarks.microcontroller [mnist] [large] [magic]`.

`mnist` needs the tools that benchmarks/emulators.py lists. Each figure is the mean of three seeds, on
one thread.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.emulators import cortex_m0_sizes, run_on_avr, run_on_cortex_m0
from benchmarks.exports import arrays
from benchmarks.measuring import chosen_parts
from slfn import SLFNClassifier
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.export import export_model, exported_bytes
from slfn.export.c.compiler import compiled_outputs

SEEDS = range(3)
EMULATED_IMAGES = 500
TINY = {"image_side": 14, "patch": 6, "bits": 4, "epochs": 80}
# The most kilobytes of flash, the least accuracy, and the settings.
BUDGETS = [
    (14, 0.992, TINY | {"hidden": 495, "algo__distort": 1.0}),
    (4, 0.983, TINY | {"hidden": 127, "epochs": 40, "algo__distort": 0.7}),
    (2, 0.970, TINY | {"hidden": 53, "epochs": 40, "algo__distort": 0.5}),
]
LARGE = {"image_side": 14, "patch": 6, "hidden": 2048, "epochs": 60, "algo__distort": 1.0}


def rows_of(name: str, seed: int = 0) -> tuple[np.ndarray, ...]:
    data = load(DataConfig(name=name, validation=0), SplitConfig(), seed)
    return *arrays(data.train), *arrays(data.test)


def trained(settings: dict, seed: int, X: np.ndarray, y: np.ndarray) -> tuple[SLFNClassifier, float]:
    """Return a network for MNIST, and the CPU seconds that it took."""
    network = SLFNClassifier("adam", image_shape=(28, 28), threads=1, random_state=seed).set_params(
        **settings
    )
    start = time.process_time()
    return network.fit(X, y), time.process_time() - start


def mnist(folder: Path) -> None:
    X, y, test_X, test_y = rows_of("mnist")
    images = np.round(255 * test_X).astype(np.uint8)
    for kilobytes, target, settings in BUDGETS:
        accuracies, agreements, seconds, flash, instructions, stack = [], [], [], [], [], []
        for seed in SEEDS:
            network, cpu_seconds = trained(settings, seed, X, y)
            files = {
                path: path.read_bytes()
                for path in export_model(network.model_, folder / "net.c", "integer").paths
            }
            scores = compiled_outputs(("cc",), files, "net_predict(x, y);", images, 10, np.int32)
            labels = scores.argmax(axis=1)
            emulated = run_on_cortex_m0(folder, images[:EMULATED_IMAGES])
            assert np.array_equal(emulated.labels, labels[:EMULATED_IMAGES])
            on_avr, avr_sizes = run_on_avr(folder, images[:10], np.int32)
            assert np.array_equal(on_avr, scores[:10])
            accuracies.append(np.mean(labels == test_y))
            agreements.append(np.mean(labels == network.predict(test_X)))
            seconds.append(cpu_seconds)
            flash.append(cortex_m0_sizes(folder).flash)
            instructions.append(emulated.instructions)
            stack.append(emulated.stack_bytes.max())
        is_met = np.mean(accuracies) >= target and max(flash) <= 1000 * kilobytes
        print(
            f"{settings}\n  {summary(accuracies)} in {max(flash):,} bytes of flash; "
            f"target {target:.1%} in {kilobytes} KB: {'met' if is_met else 'MISSED'}\n"
            f"  {np.mean(instructions):,.0f} instructions ({np.max(instructions):,.0f} at most), "
            f"{max(stack)} bytes of stack; {avr_sizes.static_ram} of an Uno's static RAM, with the image\n"
            f"  Python's labels on {min(agreements):.2%} at least; trained in {np.mean(seconds):.0f} CPU s",
            flush=True,
        )


def large(folder: Path) -> None:
    X, y, test_X, test_y = rows_of("mnist")
    networks, seconds = zip(*(trained(LARGE, seed, X, y) for seed in SEEDS), strict=True)
    accuracies = [network.score(test_X, test_y) for network in networks]
    print(f"{LARGE}\n  {summary(accuracies)}; target 99.45%; {np.mean(seconds):.0f} CPU seconds to train")


def magic(folder: Path) -> None:
    accuracies = []
    for seed in SEEDS:
        X, y, test_X, test_y = rows_of("magic", seed)
        network = SLFNClassifier(max_bytes=1024, threads=1, random_state=seed).fit(X, y)
        export = export_model(network.model_, folder / "net.c", "integer", test_X)
        accuracies.append(network.score(test_X, test_y))
        print(
            f"  {network.params_['hidden']} units of {network.params_['bits']} bits in "
            f"{exported_bytes(network.model_):,} bytes; checked {export.checked}: {export.difference}"
        )
    print(f"MAGIC with max_bytes=1024: {summary(accuracies)}; target 87.5%")


def summary(accuracies: list[float]) -> str:
    return f"{np.mean(accuracies):.2%} ({min(accuracies):.2%} to {max(accuracies):.2%})"


if __name__ == "__main__":
    for part in chosen_parts([mnist, large, magic], __doc__):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
