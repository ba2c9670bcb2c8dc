"""The XML of SemEval-2014, MAMS, SemEval-2015/16 and GermEval."""

from functools import partial
from itertools import chain
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from ...core.errors import AbsaError
from ..options import ReadOptions
from ..schema.cell_parsing import MAX_NESTING, create_nesting_error
from ..schema.column_aliases import find_candidate_columns, normalize_column_name
from .file_io import MAX_LINE_LENGTH, File, FileSample, Row, Rows, iter_line_chunks, join_document
from .multi_line import TERM_PLACEHOLDER


class _LocatingTreeBuilder(TreeBuilder):
    """Builds a tree of bounded depth, with normalized tags and each element's line number."""

    def __init__(self) -> None:
        super().__init__()
        self.line_numbers: dict[Element, int] = {}
        self.parser = DefusedXMLParser(target=self)
        self._depth = 0

    def start(self, tag: Any, attributes: Any) -> Element:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise create_nesting_error()
        element = super().start(_normalize_tag(tag), attributes)
        self.line_numbers[element] = self.parser.parser.CurrentLineNumber
        return element

    def end(self, tag: Any) -> Element:
        self._depth -= 1
        return super().end(_normalize_tag(tag))


def is_xml(sample: FileSample) -> bool:
    if sample.file.suffix != ".xml":
        return sample.lines[0].lower().startswith(("<?xml", "<sentences", "<reviews"))
    # XML declares its encoding, so this reads bytes. Some three-line files are named .xml.
    with sample.file.open() as stream:
        return TERM_PLACEHOLDER.encode() not in stream.readline(10_000).partition(b"<")[0]


def read_semeval_xml(file: File, options: ReadOptions) -> Rows:
    root, line_numbers = _parse_document(file, options)
    aspect_tag = _select_aspect_tag(root, options)
    # In SemEval-2016 subtask 2, opinions belong to a review; in GermEval, to a document.
    reviews = root.findall(".//review[opinions]")
    documents = root.findall(".//text/..") if aspect_tag else []
    elements = reviews or list(root.iter("sentence")) or documents
    if not elements:
        raise AbsaError("no <sentence> elements; XML must have the structure of SemEval or MAMS")
    for element in elements:
        texts = ["".join(text.itertext()) for text in element.iter("text")]
        row: Row = {**element.attrib, "text": " ".join(texts)}
        if aspect_tag:
            row["aspects"] = list(map(_convert_aspect, element.iter(aspect_tag)))
        result = row if texts else AbsaError(f"the <{element.tag}> has no <text> element; add it")
        yield f"line {line_numbers[element]}", result


def _convert_aspect(element: Element) -> dict[str, str]:
    if element.get("target") != "NULL":
        return element.attrib
    # The aspect is implicit, whatever its offsets are.
    offset_keys = (find_candidate_columns(role, element.attrib) for role in ("start", "end"))
    return element.attrib | dict.fromkeys(chain(*offset_keys), "")


def _normalize_tag(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _select_aspect_tag(root: Element, options: ReadOptions) -> str | None:
    """Return the tag of the terms, or of the categories if requested or if there are no terms."""
    if "categor" in normalize_column_name(options.aspect_column or ""):
        for opinion in root.iter("opinion"):
            opinion.attrib = {key: opinion.get(key, "") for key in ("category", "polarity")}
        tags = ["aspectcategory", "opinion"]
    else:
        labelled_tags = {
            element.tag: None
            for element in root.iterfind(".//sentence//*")
            if find_candidate_columns("label", element.attrib)
        }
        tags = ["aspectterm", "opinion", "aspectcategory", *labelled_tags]
    present_tags = {element.tag for element in root.iter()}
    return next((tag for tag in tags if tag in present_tags), None)


def _parse_document(file: File, options: ReadOptions) -> tuple[Element, dict[Element, int]]:
    source: str | bytes
    if options.encoding:  # It overrides the document's declaration.
        source = join_document(file, iter_line_chunks(file, options), "<")
    else:
        with file.open() as stream:
            source = join_document(file, iter(partial(stream.read, MAX_LINE_LENGTH + 1), b""), b"<")
    builder = _LocatingTreeBuilder()
    try:
        builder.parser.feed(source)
        return builder.parser.close(), builder.line_numbers
    except DefusedXmlException:
        raise AbsaError("XML entity definitions are not allowed; remove the DOCTYPE") from None
    except AbsaError:
        raise
    except (ParseError, ValueError, LookupError) as error:
        raise AbsaError(
            f"not well-formed XML ({error}); correct it there (write & as &amp;), or set "
            "encoding if the file is not UTF-8"
        ) from None
