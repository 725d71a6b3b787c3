"""Text and images as numbers. Only `encoders` imports the extra `embeddings`, and only in use."""
