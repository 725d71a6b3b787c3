"""The figures that a report shows beside the verdict. Each module computes one section."""
