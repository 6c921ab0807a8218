"""`python -m kpray` runs the command line."""

from kpray.cli import main

main()
