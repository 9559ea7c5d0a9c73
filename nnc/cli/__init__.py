"""The command line: a module for each command, over the public API.

So that `nnc --help` answers at once, modules that it loads import numpy, rich and the compiler inside functions.
"""

from nnc.cli.app import main
