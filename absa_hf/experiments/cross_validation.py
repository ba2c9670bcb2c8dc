"""Models that are each trained on all folds but one, and predict that fold."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory

from ..core.backend import TorchBackend
from ..core.predictor import Predictor
from ..core.records import Record
from ..data.corpus import Corpus
from ..data.holdout import split_folds, subtract_records
from .recipe import Recipe
from .training_job import create_trainer
from .training_plan import FOLD_SETTINGS

logger = logging.getLogger(__name__)


def train_fold_predictors(
    recipe: Recipe, corpus: Corpus, labels: list[str], fold_count: int
) -> Iterator[tuple[list[Record], Predictor]]:
    """Yield each fold's records, and an unsaved model that was trained on the other records.

    The models have heads only for the corpus's targets.
    """
    folds = split_folds(corpus.records, fold_count)
    for index, fold in enumerate(folds, 1):
        logger.info("Fold %d of %d.", index, fold_count)
        train = replace(corpus, records=subtract_records(corpus.records, fold))
        with TemporaryDirectory() as directory:
            settings = FOLD_SETTINGS | {"output_dir": directory, "keep_heads": False}
            trainer = create_trainer(recipe, settings, labels, train)
            trainer.calibrates_after_training = False
            trainer.train()
        model, processor = trainer.model, trainer.processing_class
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        del trainer  # Its optimizer is twice the model's size.
        yield fold, Predictor(TorchBackend(model.eval()), processor)
