"""Intervals, the verdict, drift, plots and the HTML report."""
