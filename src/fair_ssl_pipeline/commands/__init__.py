"""`fair-ssl` and the wrapper of `kedro run`, one file for each command."""
