"""Run the command line as ``python -m probestats.cli``."""

from . import main

main()
