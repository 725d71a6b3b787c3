"""What is measured, what counts as fair or good, and how sure a figure is."""
