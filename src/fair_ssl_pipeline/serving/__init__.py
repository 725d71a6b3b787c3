"""The saved model, the registry and the promotion gate."""
