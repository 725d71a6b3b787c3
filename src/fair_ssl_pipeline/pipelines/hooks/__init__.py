"""What happens around the nodes: checks before them, and MLflow logging after."""
