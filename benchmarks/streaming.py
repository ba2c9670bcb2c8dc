"""Peak memory of `absa predict` as its input grows, and the size of a report of its output."""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import measure_process, write_reviews

TINY_MODEL = Path(__file__).parent.parent / "tests" / "fixtures" / "format-1" / "inline"

print("| Rows | Core-seconds | Peak memory |\n|---|---|---|")
with TemporaryDirectory() as name:
    directory = Path(name)
    for count in (100_000, 1_000_000):
        write_reviews(directory / "in.jsonl", count, length=1)
        files = directory / "in.jsonl", "--output", directory / f"{count}.jsonl"
        _, core_seconds, peak = measure_process("-m", "absa_hf", "predict", TINY_MODEL, *files)
        print(f"| {count:,} | {core_seconds:.0f} | {peak:.2f} GB |", flush=True)
    page = directory / "report.html"
    measure_process(
        "-m", "absa_hf", "report", directory / "100000.jsonl", "--by", "id", "--output", page
    )
    print(f"\nThe report of 100,000 rows takes {page.stat().st_size / 1e6:.2f} MB.")
