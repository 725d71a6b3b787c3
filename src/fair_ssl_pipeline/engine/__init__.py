"""Train many small networks as one model."""
