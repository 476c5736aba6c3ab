"""`slfn plugins`."""

import argparse

from slfn.commands import listing


def main(argv: list[str]) -> int:
    argparse.ArgumentParser("slfn plugins", description="List the installed plugins.").parse_args(argv)
    return listing.print_plugins()
