"""CGL and its follow-up: fill the blank groups, then fit a method that needs them all."""
