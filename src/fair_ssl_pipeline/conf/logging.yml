# Set kedro to INFO to follow a run node by node.
# Set fair_ssl_pipeline to DEBUG for the traceback of a model that failed.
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

root:
  level: WARNING
  handlers: [console]
