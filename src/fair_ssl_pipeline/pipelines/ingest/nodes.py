import logging
from pathlib import Path

import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.lifecycle.final_audit import check_audit
from fair_ssl_pipeline.lifecycle.tables import (
    answers_in,
    as_rows,
    origin,
    read_source,
    source_name,
    split_table,
)
from fair_ssl_pipeline.pipelines.parameters import Parameters

logger = logging.getLogger(__name__)


def ingest_table(
    source: Path | pd.DataFrame, parameters: Parameters, root: Path | None = None
) -> Dataset:
    """Read the table. Whatever would refuse it does so here, before anything is overwritten."""
    logger.info("Reading %s.", source_name(source, parameters.dataset, parameters.table))
    read = read_source(source, parameters.dataset, parameters.table, root)
    if answers := answers_in(root, parameters.dataset, parameters.table):
        read = answers.merged_into(read)
        answers.save()
    rows = as_rows(read, origin(parameters.dataset, parameters.table, answers))
    test = split_table(rows, parameters.split).test
    check_audit(test, parameters.requirement(test), parameters.audit.reference_group)
    known = ", ".join(f"{name} in {column.count():,}" for name, column in rows.s.items())
    logger.info(
        f"Read {len(rows):,} rows with {len(rows.description.features)} features. "
        f"The outcome is known in {rows.y.count():,}, and {known}."
    )
    if answers:
        logger.info(answers.summary)
    for warning in read.problems:
        logger.warning("Warning: %s", warning.printed())
    return rows
