"""Building the BM25 index of the training texts."""

from collections.abc import Iterable

from rank_bm25 import BM25Okapi

from ..core.errors import AbsaError
from ..core.retrieval import Retriever
from ..core.segmentation import get_text_key, normalize_words


def build_retriever(texts: Iterable[str]) -> Retriever:
    """Index one copy of each text."""
    distinct: dict[str, str] = {}
    for text in texts:
        distinct.setdefault(get_text_key(text), text)
    documents = [normalize_words(text) for text in distinct.values()]
    if not any(documents):
        raise AbsaError("retrieval=True needs training texts that contain words; disable it")
    # By default a word that is in most texts gets a positive weight, above rarer words.
    bm25 = BM25Okapi(documents, epsilon=0)
    idf = {word: value for word, value in bm25.idf.items() if value > 0}
    return Retriever(list(distinct.values()), idf, bm25.k1, bm25.b, bm25.avgdl)
