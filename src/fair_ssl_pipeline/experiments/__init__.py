"""Build, fit and score estimators from settings."""
