"""The gap among like people: within strata and after controls, of decisions or of amounts."""
