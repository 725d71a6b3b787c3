# Set a level to INFO to follow Kedro node by node, or fair_ssl_pipeline to DEBUG (and the
# traceback of a model that failed appears).
version: 1
disable_existing_loggers: false

formatters:
  plain:
    format: "%(message)s"

handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stdout

loggers:
  fair_ssl_pipeline:
    level: INFO
  # Kedro logs a failed node before it raises, which would print every refusal twice.
  kedro:
    level: CRITICAL
  kedro_mlflow:
    level: ERROR

root:
  level: WARNING
  handlers: [console]
