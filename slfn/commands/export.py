"""`slfn export`."""

import argparse

from slfn.experiment.run import terminal


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("slfn export", description="Write a model, preprocessing too, as ONNX.")
    parser.add_argument("model", metavar="MODEL", help="a model.npz")
    parser.add_argument("-o", "--output", metavar="OUT.onnx", required=True)
    args = parser.parse_args(argv)
    from slfn.export import export_onnx

    export_onnx(args.model, args.output)
    terminal.say(f"Wrote {args.output}")
    return 0
