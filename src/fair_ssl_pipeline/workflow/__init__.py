"""What every run does: build, fit, score and select. It needs neither Kedro nor MLflow."""
