"""The process behind `slfn` and `python -m slfn`."""

import gc

from slfn.commands.main import main


def run() -> int:
    # Full collections over the objects that MLflow and SciPy import would cost a short command a third of its
    # time, while it imports them and again as it exits.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    code = main()
    gc.freeze()
    return code


if __name__ == "__main__":
    raise SystemExit(run())
