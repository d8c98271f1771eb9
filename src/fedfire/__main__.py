"""`python -m fedfire`."""

from fedfire.cli.app import main

main()
