"""A model's life: train, evaluate, select, gate, register and prune. It imports no Kedro."""
