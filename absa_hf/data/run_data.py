"""Reading the sources that a recipe names."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from ..core.errors import AbsaError
from ..core.records import collect_aspects
from ..core.segmentation import get_text_key
from .corpus import Corpus, NoLabelsError, read_corpus, resolve_labels
from .holdout import sample_by_hash
from .options import DataOptions, ReadOptions, as_list
from .schema.row_converter import ReadMode
from .sources import Source, check_options_apply, is_named_dataset, open_source, open_splits
from .splits import RunData, Splits, join_corpora, remove_copies
from .topic_labels import exclude_topic_labels

logger = logging.getLogger(__name__)


def load_splits(options: DataOptions, seed: int) -> Splits:
    """Read a run's data, and hold out `validation_fraction` of it."""
    return read_run_data(options, seed).split(options.validation_fraction)


def read_run_data(
    options: DataOptions, seed: int, sample_sizes: Mapping[str, int] | None = None
) -> RunData:
    """Read a run's data. `seed` affects only `max_train_texts`.

    `sample_sizes` truncates the splits of the "sample" data set.
    """
    sources = _open_sources(options)
    all_sources = [source for by_name in sources.values() for source in by_name.values()]
    check_options_apply(all_sources, options)
    is_mixture = isinstance(options.train_file or options.dataset_name, list)
    if not (options.score_test or is_mixture):
        sources["test"] = {}
    loaded = {split: _read_split(split, by_name, options) for split, by_name in sources.items()}
    for split, size in (sample_sizes or {}).items():
        if "sample" in loaded[split]:
            del loaded[split]["sample"].records[size:]
    reserved_keys = _get_reserved_text_keys(loaded, options) if is_mixture else set()
    if not options.score_test:
        loaded["test"] = {}

    corpora = {
        split: join_corpora(list(loaded[split].values())) for split in loaded if loaded[split]
    }
    labels = resolve_labels(list(corpora.values()), all_sources, options)
    train = corpora["train"]
    if is_mixture:
        remove_copies(train, reserved_keys)
    if options.max_train_texts:
        _, train.records = sample_by_hash(train.records, options.max_train_texts, salt=str(seed))
    if options.unlabelled_file:
        corpora["unlabelled"] = _read_unlabelled(options.unlabelled_file, options, corpora)

    # Only a named set can lack a validation split while another source has one.
    has_validation = options.validation_file or (options.train_file and loaded["validation"])
    candidate_ids = {
        id(record)
        for name, corpus in loaded["train"].items()
        if not has_validation and name not in loaded["validation"]
        for record in corpus.records
    }
    candidates = [record for record in train.records if id(record) in candidate_ids]
    named_sets = set(filter(is_named_dataset, loaded["train"]))
    official = {split for split in loaded if loaded[split].keys() <= named_sets}
    return RunData(
        corpora, labels, list(loaded["train"].values()), candidates, is_mixture, official
    )


def _open_sources(options: DataOptions) -> dict[str, dict[str, Source]]:
    """Return the sources by split and name. A split's files replace that of `dataset_name`."""
    named = {name: open_splits(name, options) for name in as_list(options.dataset_name)}
    sources = {}
    for split in ("train", "validation", "test"):
        if files := as_list(getattr(options, f"{split}_file")):
            sources[split] = {file: open_source(file, options, split) for file in files}
        else:
            sources[split] = {name: named[name][split] for name in named if split in named[name]}
    if not sources["train"]:
        raise AbsaError(f"dataset_name={options.dataset_name!r} has no train split; set train_file")
    return sources


def _read_split(split: str, sources: dict[str, Source], options: DataOptions) -> dict[str, Corpus]:
    corpora = {}
    for name, source in sources.items():
        try:
            corpora[name] = read_corpus(source, options)
        except NoLabelsError:
            if split != "test" or options.test_file:
                raise
            logger.info("%s has no labels, so it is not scored.", source.name)
    return corpora


def _get_reserved_text_keys(loaded: dict[str, dict[str, Corpus]], options: DataOptions) -> set[str]:
    """Return the keys of the validation and test texts of the run, and of each named set."""
    corpora = [*loaded["validation"].values(), *loaded["test"].values()]
    for name in filter(is_named_dataset, loaded["train"]):
        for split, source in open_splits(name, options).items():
            if split != "train":
                corpora.append(read_corpus(source, options, need_labels=False))
    return {get_text_key(record.text) for corpus in corpora for record in corpus.records}


def _read_unlabelled(file: str, options: DataOptions, corpora: dict[str, Corpus]) -> Corpus:
    """Read texts without their labels, excluding those that occur in a labelled split."""
    # The other reading options describe only the labelled files.
    keys = ("text_column", "encoding", "skip_bad_rows")
    settings = replace(ReadOptions(), **{key: getattr(options, key) for key in keys})
    corpus = read_corpus(open_source(file, settings, "train"), settings, False, ReadMode())
    labelled = {get_text_key(record.text) for split in corpora.values() for record in split.records}
    records = [record for record in corpus.records if get_text_key(record.text) not in labelled]
    if count := len(corpus.records) - len(records):
        corpus.repair_counts["texts left out as copies of labelled ones"] = count
    for aspect in collect_aspects(records):
        aspect.gold = aspect.prediction = None
    return Corpus(file, list(map(exclude_topic_labels, records)), corpus.repair_counts)
