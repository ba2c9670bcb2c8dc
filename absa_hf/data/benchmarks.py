"""The named datasets: public benchmarks, downloaded on demand, and the sample in the package."""

import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

import pooch

from ..core.errors import AbsaError

logger = logging.getLogger(__name__)

_DATA_DIRECTORY = Path(__file__).parent
FILES = json.loads((_DATA_DIRECTORY / "benchmark_files.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Benchmark:
    """`splits` has each split's file. A split in `domains` has one file per `{domain}`."""

    splits: dict[str, str]
    license_notice: str
    drop_labels: tuple[str, ...] = ()
    domains: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def get_files(self, split: str) -> dict[str, str]:
        """Return the files of `split` by domain, which is "" if the split has no domains."""
        domains = self.domains.get(split, [""])
        return {domain: self.splits[split].format(domain=domain) for domain in domains}


_SEMEVAL_TERMS = (
    "SemEval-2014 Task 4 (Pontiki et al., 2014), reported as for non-commercial use and not for "
    "redistribution"
)
_MAMS_TERMS = "MAMS (Jiang et al., 2019), from a repository under Apache-2.0"
_ASTE_TERMS = "ASTE-Data-V2 (Xu et al., 2020), derived from SemEval, with no licence stated"
_ASQP_TERMS = "ASQP (Zhang et al., 2021) in the copy of Gou et al. (2023), derived from SemEval"
_ACOS_TERMS = "ACOS (Cai et al., 2021) in the copy of Gou et al. (2023)"
_DMASTE_TRAIN = ("beauty", "electronics", "fashion", "home")
_DMASTE_ALL = (*_DMASTE_TRAIN, "book", "grocery", "pet", "toy")


def _list_splits(directory: str, validation: str = "dev", suffix: str = ".txt") -> dict[str, str]:
    stems = {"train": "train", "validation": validation, "test": "test"}
    return {split: f"{directory}/{stem}{suffix}" for split, stem in stems.items()}


BENCHMARKS = {
    "semeval14-restaurant": Benchmark(
        {
            "train": "semeval14/Restaurants_Train_v2.xml",
            "test": "semeval14/Restaurants_Test_Gold.xml",
        },
        _SEMEVAL_TERMS,
        ("conflict",),
    ),
    "semeval14-laptop": Benchmark(
        {"train": "semeval14/Laptop_Train_v2.xml", "test": "semeval14/Laptops_Test_Gold.xml"},
        _SEMEVAL_TERMS,
        ("conflict",),
    ),
    "twitter": Benchmark(
        {"train": "twitter/train.raw", "test": "twitter/test.raw"},
        "Twitter (Dong et al., 2014), with no licence stated",
    ),
    "mams": Benchmark(_list_splits("mams/ATSA", "val", ".xml"), _MAMS_TERMS),
    "mams-category": Benchmark(_list_splits("mams/ACSA", "val", ".xml"), _MAMS_TERMS),
    "arts-restaurant": Benchmark(
        {"test": "arts/rest_test_enriched.json"},
        f"ARTS (Xing et al., 2020), derived from {_SEMEVAL_TERMS}",
    ),
    **{
        f"aste-{name}": Benchmark(_list_splits(f"aste/{name}"), _ASTE_TERMS)
        for name in ("14res", "14lap", "15res", "16res")
    },
    "asqp-rest15": Benchmark(_list_splits("asqp/rest15"), _ASQP_TERMS),
    "asqp-rest16": Benchmark(_list_splits("asqp/rest16"), _ASQP_TERMS),
    "acos-restaurant": Benchmark(
        _list_splits("acos/rest16"), f"{_ACOS_TERMS}, derived from SemEval"
    ),
    "acos-laptop": Benchmark(_list_splits("acos/laptop16"), _ACOS_TERMS),
    "dmaste": Benchmark(
        _list_splits("dmaste/{domain}"),
        "DMASTE (Xu et al., 2023), from a repository under the MIT licence",
        domains={"train": _DMASTE_TRAIN, "validation": _DMASTE_ALL, "test": _DMASTE_ALL},
    ),
    "tsa-md": Benchmark(
        {"train": "tsa-md/train.json", "validation": "tsa-md/dev.json"},
        "TSA-MD (Toledo-Ronen et al., 2022), from a repository under Apache-2.0",
    ),
    "sample": Benchmark(
        {"train": "sample/train.jsonl", "test": "sample/test.jsonl"},
        "the sample in this package, model-written and model-labelled",
    ),
    "sample-reviews": Benchmark(
        {"test": "sample/reviews.csv"}, "model-written reviews of a fictional hotel chain"
    ),
}


def get_benchmark_path(file: str) -> Path:
    """Return the path of `file`: under `ABSA_DATA_DIR` if set, else downloaded and cached."""
    if file not in FILES:
        return _DATA_DIRECTORY / file
    url, sha256 = FILES[file]["url"], FILES[file]["sha256"]
    if data_directory := os.environ.get("ABSA_DATA_DIR"):
        path = Path(data_directory) / file
        if not path.is_file() or pooch.file_hash(str(path)) != sha256:
            raise AbsaError(
                f"{path} is missing or is not the published file; save {url} there, or unset "
                "ABSA_DATA_DIR to download it"
            )
        return path
    cache_path = Path(os.environ.get("ABSA_CACHE_DIR") or pooch.os_cache("absa_hf")) / file
    pooch.get_logger().setLevel(logging.WARNING)
    if not cache_path.exists():
        logger.info("Downloading %s", url)
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", cache_path.name, cache_path.parent))
    except (OSError, ValueError) as error:
        problem = "has the wrong SHA-256" if isinstance(error, ValueError) else "cannot be fetched"
        raise AbsaError(
            f"{url} {problem}; try again, or set ABSA_DATA_DIR to a directory with {file}"
        ) from error
