"""The process behind `slfn` and `python -m slfn`."""

import gc
import os


def run() -> int:
    # Full collections over the objects that MLflow and SciPy import would cost a short command a third of its
    # time, while it imports them and again as it exits.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    if threads := os.environ.get("OMP_NUM_THREADS"):
        os.environ.setdefault("VECLIB_MAXIMUM_THREADS", threads)  # macOS's Accelerate reads only this, once
    from slfn.commands.main import main

    code = main()
    gc.freeze()
    return code


if __name__ == "__main__":
    raise SystemExit(run())
