"""slfn beside its peers and the matrix-product floor: `python -m benchmarks.speed [PART ...]`.

docs/speed.md has the method. The `elm` and `race` parts together also draw the plot for the README.
"""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

from benchmarks import kernels, large_data, peers, speed_plot
from benchmarks.first_run import first_run
from benchmarks.measuring import Floor, chosen_parts, interleaved, verdict
from benchmarks.peers import MLP_UNITS, Split, ours
from slfn import SLFNClassifier, SlfnWarning
from slfn.algorithms.ei_elm import EIELM

PLOT = Path("outputs/speed.png")
GOAL = 97.5
CLASSES = 10
PLAIN_ELM = {"algo": "elm", "subspace": None}


@cache
def mnist():
    return Split.named("mnist")


def show(split, timings, notes=None):
    """Print and return each job's median seconds and score."""
    rows = {name: (np.median(timing.seconds), split.score(timing.result)) for name, timing in timings.items()}
    for name, (seconds, score) in rows.items():
        reached = f"{score:.2f}%" if split.classify else f"RMSE {score:.3f}"
        print(f"    {name:<22}{seconds:9.4f} s  {reached}  {(notes or {}).get(name, '')}".rstrip())
    return rows


def fastest_peer(timings):
    return min((name for name in timings if name != "slfn"), key=lambda n: np.median(timings[n].seconds))


def elm_jobs(split, hidden):
    jobs = {name: partial(peer, split, hidden) for name, peer in peers.ELMS.items()}
    return {"slfn": partial(ours, split, hidden=hidden, **PLAIN_ELM)} | jobs


def solve_operations(rows, columns, hidden):
    """Count an ELM's operations: the hidden layer, half of HᵀH, HᵀT and the factorisation."""
    return rows * hidden * (2 * columns + hidden + 2 * CLASSES) + hidden**3 / 3


def compare_elm_with_floor(split, hidden, seconds, rate):
    predicting = 2 * hidden * (split.X_test.size + len(split.X_test) * CLASSES)
    least = (solve_operations(*split.X.shape, hidden) + predicting) / rate
    verdict(f"slfn / floor ({rate / 1e9:.0f} GFLOP/s)", seconds / least, at_most=1.3)


def elm(split=None):
    split, floor, measured = split or mnist(), Floor(), {}
    for hidden, target in ((128, 2.5), (1024, 2), (2048, 1.6)):
        print(f"ELM at {hidden} units, fit and predict")
        timings = interleaved(elm_jobs(split, hidden) | {"floor": floor})
        rate = floor.rate(timings.pop("floor"))
        rows, peer = show(split, timings), fastest_peer(timings)
        verdict(f"{peer} / slfn", timings[peer].seconds / timings["slfn"].seconds, at_least=target)
        verdict(f"{peer}'s accuracy less slfn's", np.array([rows[peer][1] - rows["slfn"][1]]), at_most=0.3)
        if hidden >= 1024:
            compare_elm_with_floor(split, hidden, timings["slfn"].seconds, rate)
        measured[f"ELM, {hidden} units: fit and predict"] = rows
    return measured


def epoch(split=None, targets=((128, 1.4), (1024, 1.25))):
    split, floor = split or mnist(), Floor()
    for hidden, target in targets:
        model = SLFNClassifier("wa_usa", hidden=hidden, subspace=None, epochs=3, patience=None)
        epochs = []

        def fit(model=model, epochs=epochs):
            seconds = [record["seconds"] for record in model.fit(split.X, split.y).history_]
            epochs.append(np.mean(np.diff(seconds)))

        rate = floor.rate(interleaved({"slfn": fit, "floor": floor})["floor"])
        gradient = 2 * hidden * (split.X.size + 2 * len(split.X) * CLASSES)
        least = (solve_operations(*split.X.shape, hidden) + gradient) / rate
        print(f"One WA-USA epoch at {hidden} units: {np.median(epochs[1:]):.3f} s, floor {least:.3f} s")
        verdict("slfn / floor", np.array(epochs[1:]) / least, at_most=target)


def without_zeros(split):
    print("With 0.01 added to every pixel, so that there are no zeros to pass over")
    return split._replace(X=split.X + 0.01, X_test=split.X_test + 0.01)


def dense():
    split = without_zeros(mnist())
    elm(split)
    epoch(split)


def dense_floor():
    """Run the two comparisons of `dense` that are furthest from the floor, without the slow peers."""
    split, floor, hidden = without_zeros(mnist()), Floor(), 1024
    timings = interleaved({"slfn": partial(ours, split, hidden=hidden, **PLAIN_ELM), "floor": floor})
    print(f"ELM at {hidden} units, fit and predict: {np.median(timings['slfn'].seconds):.2f} s")
    compare_elm_with_floor(split, hidden, timings["slfn"].seconds, floor.rate(timings["floor"]))
    epoch(split, [(128, 1.4)])


def adam(split, epochs, hidden=MLP_UNITS):
    return ours(split, algo="adam", hidden=hidden, epochs=epochs)


def fewest_epochs(learner, split, goal):
    for epochs in (*range(1, 16), 20, 30, 50):
        if split.score(learner(split, epochs)) >= goal:
            return epochs
    raise SystemExit(f"{learner} does not reach {goal}%.")


def race():
    split, learners = mnist(), {"slfn": adam} | peers.MLPS
    print(f"Raw arrays to {GOAL}% at {MLP_UNITS} units")
    epochs = {name: fewest_epochs(learner, split, GOAL) for name, learner in learners.items()}
    timings = interleaved({name: partial(learners[name], split, count) for name, count in epochs.items()})
    rows = show(split, timings, {name: f"epochs={count}" for name, count in epochs.items()})
    for name in peers.MLPS:
        verdict(f"{name} / slfn", timings[name].seconds / timings["slfn"].seconds, at_least=7)
    return {f"{MLP_UNITS} units: raw arrays to {GOAL}%": rows}


def catch_up():
    split = mnist()
    goal = split.score(peers.hpelm(split, 2048))
    print(f"Raw arrays to {goal:.2f}%, the accuracy of hpelm at 2048 units")
    learner = partial(adam, hidden=64)
    count = fewest_epochs(learner, split, goal)
    timings = interleaved(
        {"slfn": partial(learner, split, count), "hpelm": partial(peers.hpelm, split, 2048)}
    )
    show(split, timings, {"slfn": f"algo=adam hidden=64 epochs={count}"})
    verdict("hpelm / slfn", timings["hpelm"].seconds / timings["slfn"].seconds, at_least=50)


def ei_elm():
    split, floor, hidden = mnist(), Floor(), 256
    fit = partial(SLFNClassifier("ei_elm", hidden=hidden, subspace=None).fit, split.X, split.y)
    timings = interleaved({"slfn": fit, "floor": floor})
    least = 2 * split.X.size * hidden * EIELM.candidates / floor.rate(timings["floor"])
    print(f"EI-ELM at {hidden} units: {np.median(timings['slfn'].seconds):.2f} s, floor {least:.2f} s")
    verdict("slfn / floor", timings["slfn"].seconds / least, at_most=1.5)


def predict():
    split = mnist()
    models = {
        "slfn": SLFNClassifier(hidden=MLP_UNITS).fit(split.X, split.y),
        "MLPClassifier": peers.fitted_mlp(split.X, split.y, epochs=5),
    }
    for X, calls, target in ((split.X_test, 30, 1.5), (split.X_test[:1], 3000, 3)):

        def repeat(model, X=X, calls=calls):
            for _ in range(calls):
                model.predict(X)

        timings = interleaved({name: partial(repeat, model) for name, model in models.items()})
        times = ", ".join(f"{n} {np.median(t.seconds) / calls * 1e6:,.0f} µs" for n, t in timings.items())
        print(f"Predicting {len(X):,} row(s): {times}")
        verdict("MLPClassifier / slfn", timings["MLPClassifier"].seconds / timings["slfn"].seconds, target)


def tables(names=("census", "magic"), widths=(30, 64, 128, 256, 512, 1024)):
    for name in names:
        split = Split.named(name).standardised()
        for hidden in widths:
            print(f"ELM on {name} at {hidden} units")
            alone = {"hpelm, one thread": partial(peers.hpelm_on_one_thread, split, hidden)}
            timings = interleaved(elm_jobs(split, hidden) | alone)
            show(split, timings)
            peer = fastest_peer(timings)
            target = 1.2 if hidden >= 128 else 0.8
            verdict(f"{peer} / slfn", timings[peer].seconds / timings["slfn"].seconds, at_least=target)


def small_elm():
    """Run the part of `tables` in which fixed costs weigh most."""
    tables(["magic"], [30, 128])


def scaling():
    split = mnist()
    tenth = split._replace(X=split.X[: len(split.X) // 10], y=split.y[: len(split.X) // 10])
    for keys in (PLAIN_ELM, {"algo": "wa_usa", "subspace": None, "epochs": 2, "patience": None}):

        def fit(split, threads, keys=keys):
            SLFNClassifier(hidden=1024, threads=threads, **keys).fit(split.X, split.y)

        jobs = {"one": partial(fit, split, 1), "two": partial(fit, split, 2), "tenth": partial(fit, tenth, 2)}
        one, two, short = (timing.seconds for timing in interleaved(jobs).values())
        print(f"Fitting {keys['algo']} at 1024 units")
        verdict("one thread / two", one / two, at_least=1.7)
        verdict("all rows / a tenth", two / short, at_most=11)


def _peak_above_data():
    split = mnist()
    ours(split._replace(X=split.X[:100], y=split.y[:100]), algo="elm", hidden=8)  # imports
    before = psutil.Process().memory_info().rss
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak that loading reached
    ours(split, hidden=2048, **PLAIN_ELM)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 - before


def memory():
    print("ELM at 2048 units, in a new process")
    if not psutil.LINUX:
        print("  Peak memory is measured on Linux only.")
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(_peak_above_data).result()
    verdict("peak MB above the data and the imports", np.array([peak / 1e6]), at_most=400)


PARTS = (
    *(elm, epoch, dense, race, catch_up, ei_elm, predict, tables, scaling, memory),
    *(kernels.kernels, large_data.workers, first_run),
)


def main():
    warnings.simplefilter("ignore", SlfnWarning)  # of outliers, in every round
    parts, measured = chosen_parts(PARTS, __doc__, only_if_named=(dense_floor, small_elm)), {}
    blas = ", ".join(sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool}))
    print(f"{os.cpu_count()} cores; BLAS's kernels: {blas}. Medians over the rounds, with their range.")
    for part in parts:
        measured |= part() or {}
    if elm in parts and race in parts:
        speed_plot.draw(measured, PLOT)
        print(f"Wrote {PLOT}")


if __name__ == "__main__":
    main()
