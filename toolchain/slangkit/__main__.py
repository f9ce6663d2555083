"""`python -m slangkit`."""

from slangkit.cli.entry import main

main()
