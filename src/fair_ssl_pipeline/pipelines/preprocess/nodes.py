import logging

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.lifecycle.fitting import features_to_fit
from fair_ssl_pipeline.lifecycle.tables import SplitDataset, cross_rows, split_table
from fair_ssl_pipeline.pipelines.parameters import Parameters

logger = logging.getLogger(__name__)


def split_rows(table: Dataset, parameters: Parameters) -> SplitDataset:
    """Split the table, and set aside the true values that a protocol hides."""
    sides = split_table(table, parameters.split)
    train = sides.train
    logger.info(
        f"Split into {len(train):,} training rows ({train.y.count():,} labeled), "
        f"{len(sides.validation):,} validation rows and {len(sides.test):,} test rows."
    )
    if dates := train.split_rule.get("dates"):
        spans = (f"{side} {' to '.join(span)}" for side, span in dates.items() if span)
        logger.info("By %r: %s.", table.description.time, "; ".join(spans))
    for warning in train.warnings[len(table.warnings) :]:
        logger.warning("Warning: %s", warning)
    return sides


def rows_to_cross(table: Dataset, parameters: Parameters) -> Dataset:
    """All rows under `split.mode: cross`, and otherwise none."""
    return cross_rows(table, parameters.split)


def fit_encoder(train: Dataset) -> TableEncoder:
    """The features as numbers, for the networks and the baselines. Each stores its own copy."""
    encoder = TableEncoder().fit(features_to_fit(train))
    encoder.fingerprint_ = train.fingerprint
    logger.info("The features encode to %d columns.", len(encoder.get_feature_names_out()))
    return encoder
