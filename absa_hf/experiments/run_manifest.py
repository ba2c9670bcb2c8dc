"""`run.json`, by which a repeated command recognizes its directory, in every released format."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.alignment import align_terms
from ..core.errors import AbsaError, quote
from ..core.records import Record
from ..data.options import DataOptions
from ..data.splits import Splits
from ..hub.pretrained import GENERAL, GENERAL_0_2
from ..training.options import ModelOptions, RunOptions, TrainingOptions
from ..training.run_config import LORA_LEARNING_RATE
from ..utils.atomic_io import read_json

MANIFEST_FILE = "run.json"
RUN_FORMAT = 3
DIRECTORY_HINT = "choose another output_dir, or delete this one"

# Keys that affect neither weights nor scores. Files are compared by content instead.
_IGNORED_KEYS = {
    *("train_file", "validation_file", "test_file", "unlabelled_file", "skip_bad_rows"),
    *("push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision", "share_training_texts"),
    *("logging_steps", "disable_tqdm", "report_to", "run_name", "show_predictions"),
    *("output_dir", "save_total_limit", "cuda_graphs", "language"),
}
_FORMAT_1_DEFAULTS = {
    "layout": "inline",
    "extract_aspects": False,
    "learning_rate": 3e-5,
    "model_name_or_path": "FacebookAI/roberta-base",
}
_FORMAT_1_SAMPLE_SIZES = {"train": 270, "test": 50}


@dataclass
class RunManifest:
    """The identity of a run.

    Attributes:
        settings: The recipe's keys. Those whose default depends on data or hardware may be None.
        data: The fingerprint of the splits.
        resolved: The values that were used for those keys.
    """

    settings: dict[str, Any]
    data: str = ""
    processes: int = 1
    format: int = RUN_FORMAT
    resolved: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        keys = [key for key in self.settings if key not in _IGNORED_KEYS]
        self.settings = {key: self.settings[key] for key in keys}
        self.settings |= self.rename_models(self.settings)

    @classmethod
    def load(cls, directory: Path) -> "RunManifest | None":
        path = directory / MANIFEST_FILE
        if not path.is_file():
            return None
        try:
            manifest = cls(**{"format": 1, "data": None} | read_json(path))
            if manifest.data and manifest.format <= RUN_FORMAT:
                return manifest
        except (TypeError, AttributeError):
            pass
        raise AbsaError(f"{path} is from another program or a newer version; {DIRECTORY_HINT}")

    @property
    def implied_settings(self) -> dict[str, Any]:
        """The defaults of the release that started the run, where today's differ."""
        settings = self.settings
        implied: dict[str, Any] = {}
        if settings and "topic_head" not in settings:
            implied["topic_head"] = False
        if self.format == RUN_FORMAT:
            return implied
        implied |= {"keep_heads": False, "anchor_weight": settings.get("anchor_weight", 0)}
        if settings.get("model_name_or_path") == GENERAL_0_2:
            implied["model_name_or_path"] = GENERAL_0_2
        if settings.get("early_stopping_patience") and "tie_margin" not in settings:
            implied["tie_margin"] = 0
        if settings.get("validation_fraction") == 0.1 and "cross_validation_folds" not in settings:
            implied["validation_fraction"] = 0.1  # It applied to data of any size.
        if settings.get("lora_rank") and settings.get("learning_rate") == LORA_LEARNING_RATE:
            implied["learning_rate"] = LORA_LEARNING_RATE  # It was stored as if it had been set.
        if self.format == 1:
            defaults = _FORMAT_1_DEFAULTS.items()
            implied |= {key: value for key, value in defaults if settings.get(key) == value}
        return implied

    def rename_models(self, settings: dict[str, Any]) -> dict[str, str]:
        """Return the current name of each packaged model in `settings` that has been replaced."""
        keys = ("model_name_or_path", "teacher") if self.format < 3 else ()
        return {key: GENERAL_0_2 for key in keys if settings.get(key) == GENERAL}

    @property
    def sample_sizes(self) -> dict[str, int]:
        """The split sizes of the "sample" data set, if it has grown since the run started."""
        return _FORMAT_1_SAMPLE_SIZES if self.format == 1 else {}

    @property
    def excludes_trained_texts(self) -> bool:
        return self.format >= 3

    def compute_fingerprint(self, splits: Splits, includes_topics: bool = False) -> str:
        if self.format > 1:
            return splits.compute_fingerprint(includes_topics=includes_topics)
        corpora = {
            split: replace(corpus, records=list(map(_convert_to_format_1, corpus.records)))
            for split, corpus in splits.corpora.items()
        }
        return replace(splits, corpora=corpora).compute_fingerprint(includes_tuples=False)

    def describe_difference(self, other: "RunManifest", is_finished: bool) -> str | None:
        """Return the first reason why `other` is not a repetition of this run."""
        # A run from before a key was added behaved as its default does.
        stored: dict[str, Any] = {}
        for group in (ModelOptions, DataOptions, TrainingOptions, RunOptions):
            stored |= asdict(group())
        stored |= self.implied_settings | self.settings
        # `bf16` may resolve differently on the machine that resumes.
        is_automatic = stored["bf16"] is None and other.settings["bf16"] is None
        keys = self.resolved.keys() - ({"bf16"} if is_automatic else set())
        stored |= {key: self.resolved[key] for key in keys}
        current = other.settings | {key: other.resolved.get(key) for key in keys}
        for key in sorted((stored.keys() | current.keys()) - _IGNORED_KEYS):
            if stored.get(key) != current.get(key):
                return f"{key} {quote(stored.get(key))}, not {quote(current.get(key))}"
        if self.data != other.data:
            return "other data"
        if self.processes != other.processes and not is_finished:
            return f"{self.processes} process(es), not {other.processes}"
        return None


def _convert_to_format_1(record: Record) -> Record:
    """Align a category's name with the text, as format 1 did."""
    if record.term_spans or not all(aspect.category for aspect in record.aspects_or_empty):
        return record
    aspects = [replace(aspect, category=None) for aspect in record.aspects_or_empty]
    align_terms(record.text, aspects)
    return replace(record, aspects=aspects)
