"""The saved model, and its answers to a file or a request. It imports no Kedro."""
