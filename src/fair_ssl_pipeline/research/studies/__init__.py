"""From a sweep's cells to tables and figures: for any table, and for the two papers."""
