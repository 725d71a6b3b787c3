"""The audit: estimates of the gap, the verdict, drift, and the report. Start at `audit.py`."""
