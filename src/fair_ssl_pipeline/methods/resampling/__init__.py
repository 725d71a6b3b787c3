"""FESF and Fair-SSL, which pseudo-label rows and then balance groups and outcomes."""
