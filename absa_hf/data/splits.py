"""The training, validation and test splits of a run."""

import hashlib
import json
import logging
from collections import Counter
from dataclasses import dataclass, replace

from ..core.annotation_schema import AnnotationSchema
from ..core.errors import AbsaError
from ..core.records import Record
from ..core.segmentation import get_text_key
from .corpus import Corpus
from .holdout import (
    DEFAULT_HOLDOUT_FRACTION,
    MIN_SCORED_TEXTS,
    count_labelled_texts,
    split_holdout,
    subtract_records,
)
from .text_hashes import exclude_trained_texts, hash_texts

logger = logging.getLogger(__name__)

EXCLUDED_TEXTS = "texts not scored as already trained on"


@dataclass
class Splits:
    """A run's corpora by split name. `holdout` is the validation data taken from training data."""

    corpora: dict[str, Corpus]
    labels: list[str]
    holdout: list[Record]

    def get_records(self, split: str) -> list[Record]:
        return self.corpora[split].records if split in self.corpora else []

    def remove_split(self, split: str) -> "Splits":
        corpora = {name: corpus for name, corpus in self.corpora.items() if name != split}
        return replace(self, corpora=corpora)

    def get_sizes(self) -> dict[str, dict[str, int]]:
        """Return each split's size, its repair counts, and its overlap with the training data."""
        sizes, train = {}, self.get_records("train")
        for split, corpus in self.corpora.items():
            sizes[split] = {"texts": len(corpus.records), "aspects": corpus.aspect_count}
            sizes[split] |= corpus.repair_counts
            if split != "train":
                sizes[split]["texts also in train"] = count_shared_texts(train, corpus.records)
        return sizes

    def compute_fingerprint(
        self, includes_tuples: bool = True, includes_topics: bool = False
    ) -> str:
        """Return a hash of all that training and scoring read, whatever the file format."""
        digest = hashlib.sha256(json.dumps(self.labels).encode())
        for split in sorted(self.corpora):
            for record in self.get_records(split):
                aspects = record.aspects_or_empty
                terms = [[item.term, item.span and item.span[0], item.gold] for item in aspects]
                spans = sorted(record.term_spans)
                digest.update(json.dumps([split, record.text, terms, spans]).encode())
                for aspect in aspects if includes_tuples else ():
                    opinions = [opinion.to_dict() for opinion in aspect.opinions or ()]
                    fields = [aspect.category, aspect.opinions is None, opinions]
                    digest.update(json.dumps(fields).encode())
                topics = [record.topics, *(aspect.topics for aspect in aspects)]
                if includes_topics and any(topics):
                    digest.update(json.dumps(topics).encode())
        return digest.hexdigest()


@dataclass
class RunData:
    """A run's data before the hold-out. It is read once, since it may come from a pipe.

    Attributes:
        sources: One corpus per training source.
        holdout_candidates: The training records of the sources that have no validation split.
        official_splits: The splits that belong to the named data sets of the training split.
        trained_hashes: The texts to keep out of the hold-out.
    """

    corpora: dict[str, Corpus]
    labels: list[str]
    sources: list[Corpus]
    holdout_candidates: list[Record]
    is_mixture: bool
    official_splits: set[str]
    trained_hashes: frozenset[str] = frozenset()

    def exclude_trained_texts(self, inherited_hashes: frozenset[str]) -> "RunData":
        """Return a copy that scores no text of `inherited_hashes` or of the training split."""
        train_hashes = hash_texts(record.text for record in self.corpora["train"].records)
        corpora = dict(self.corpora)
        for split in sorted(corpora.keys() & {"validation", "test"}):
            corpus = corpora.pop(split)
            if split in self.official_splits:
                # Scores stay comparable with published ones, which include the set's duplicates.
                records = exclude_trained_texts(corpus.records, inherited_hashes - train_hashes)
            else:
                records = exclude_trained_texts(corpus.records, inherited_hashes)
                if count_labelled_texts(unseen := exclude_trained_texts(records, train_hashes)):
                    records = unseen
                elif count_labelled_texts(records):
                    logger.warning(
                        "The %s scores are training scores, since every text of %s is also in the "
                        "training data.",
                        *(split, corpus.name),
                    )
            if not count_labelled_texts(records):
                logger.warning(
                    "The %s data %s is not scored: the starting model or teacher was trained on "
                    "all its %d text(s).",
                    *(split, corpus.name, len(corpus.records)),
                )
                continue
            counts = Counter({EXCLUDED_TEXTS: len(corpus.records) - len(records)})
            corpora[split] = replace(
                corpus, records=records, repair_counts=Counter(dict(corpus.repair_counts) | +counts)
            )
        return replace(self, corpora=corpora, trained_hashes=inherited_hashes)

    def resolve_holdout_fraction(self, fraction: float | None) -> float:
        """Return `fraction` or the default, which is 0 if a hold-out would be too small."""
        if fraction is not None:
            return fraction
        _, sampled = split_holdout(self.holdout_candidates, DEFAULT_HOLDOUT_FRACTION)
        text_count = count_labelled_texts(exclude_trained_texts(sampled, self.trained_hashes))
        return DEFAULT_HOLDOUT_FRACTION if text_count >= MIN_SCORED_TEXTS else 0.0

    def split(self, fraction: float | None, fold: int | None = None) -> Splits:
        """Hold out a `fraction` of the candidates. Each `fold` holds out other texts."""
        full = self.corpora["train"]
        train = replace(full, repair_counts=full.repair_counts.copy())
        corpora = self.corpora | {"train": train}
        sampled_fraction = DEFAULT_HOLDOUT_FRACTION if fraction is None else fraction
        _, sampled = split_holdout(self.holdout_candidates, sampled_fraction, fold or 0)
        holdout = exclude_trained_texts(sampled, self.trained_hashes)
        needs_holdout = fraction or count_labelled_texts(sampled) >= MIN_SCORED_TEXTS
        if needs_holdout and (count := len(sampled) - len(holdout)):
            train.repair_counts["texts not held out as already trained on"] = count
        if not (count_labelled_texts(holdout) and self.resolve_holdout_fraction(fraction)):
            holdout = []
        if holdout:
            train.records = subtract_records(train.records, holdout)
            if self.is_mixture:
                remove_copies(train, {get_text_key(record.text) for record in holdout})
            provided = [corpora["validation"]] if "validation" in corpora else []
            corpora["validation"] = join_corpora([*provided, Corpus("the hold-out", holdout)])
        if fold is not None or len(self.sources) > 1:
            # The members of an ensemble need the same heads and categories.
            _annotate_sources(train, self.sources, (train if fold is None else full).records)
        return Splits(corpora, self.labels, holdout)


def join_corpora(corpora: list[Corpus]) -> Corpus:
    locations: dict[str, str] = {}
    for corpus in reversed(corpora):
        locations |= corpus.label_locations
    return Corpus(
        " + ".join(corpus.name for corpus in corpora),
        [record for corpus in corpora for record in corpus.records],
        sum((corpus.repair_counts for corpus in corpora), Counter()),
        locations,
    )


def remove_copies(train: Corpus, text_keys: set[str]) -> None:
    count = len(train.records)
    train.records = [item for item in train.records if get_text_key(item.text) not in text_keys]
    train.repair_counts["copies of validation or test texts removed"] += count - len(train.records)
    if not train.aspect_count:
        raise AbsaError(f"every text of {train.name} is also a validation or test text")


def count_shared_texts(first: list[Record], second: list[Record]) -> int:
    """Count the distinct texts that occur in both, ignoring case and punctuation."""
    keys = {get_text_key(record.text) for record in first}
    return len(keys.intersection(get_text_key(record.text) for record in second) - {""})


def _annotate_sources(train: Corpus, sources: list[Corpus], included: list[Record]) -> None:
    """Set each missing `source_annotation`, inferred from the `included` records."""
    included_ids = {id(record) for record in included if not record.source_annotation}
    annotations = {}
    for source in sources:
        records = [record for record in source.records if id(record) in included_ids]
        annotation = AnnotationSchema.from_records(records, train.absent_label).to_dict()
        annotations.update(dict.fromkeys(map(id, records), annotation))
    # These are copies, since another fold holds the same records out.
    train.records = [
        replace(record, source_annotation=record.source_annotation or annotations[id(record)])
        for record in train.records
    ]
