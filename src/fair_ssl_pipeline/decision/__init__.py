"""The fair decision rule and the search for it."""
