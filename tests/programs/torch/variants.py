"""Runs the variants that the command line names, each forked to save importing torch again."""

import gc
import os
import sys


def run_each(run):
    """Prints each variant's name and process id."""
    # Or each child would copy all that was imported, only to look for garbage in it.
    gc.freeze()
    for variant in sys.argv[1:]:
        if (child := os.fork()) == 0:
            run(variant)
            # With the exit handlers, which wait for a device.
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        print(variant, child, flush=True)
