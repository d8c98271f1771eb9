"""XML, read within limits. Letter case and namespaces in tags and attributes do not matter."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from fedfire.data.layouts import limits
from fedfire.data.layouts.documents import LowerKeys, read_content
from fedfire.errors import DataError

_CHUNK_BYTES = 2**20
_LONGEST_NAMESPACE = 256


def read_xml(file: Path) -> Element:
    content = read_content(file).lstrip()
    elements = content.count(b"<") - content.count(b"</")
    limits.check_count(file, elements, limits.MAX_ELEMENTS, "XML elements")
    limits.check_count(file, content.count(b"="), limits.MAX_ATTRIBUTES, "XML attributes")
    builder = _Builder(file)
    parser = DefusedXMLParser(target=builder)
    parser.parser.AttlistDeclHandler = builder.declare_attribute
    try:
        for at in range(0, len(content), _CHUNK_BYTES):
            # The parser goes through an unfinished tag again with each chunk.
            if at - max(0, parser.parser.CurrentByteIndex) > limits.MAX_TAG_BYTES:
                raise DataError(
                    f"{file} has a tag or comment of over {limits.MAX_TAG_BYTES >> 20} MiB."
                    " Remove it."
                )
            parser.feed(content[at : at + _CHUNK_BYTES])
        root: Element = parser.close()
    except DefusedXmlException as error:
        raise DataError(f"{file} declares XML entities, which are refused. Remove them.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{file} is not valid XML: {error}. Mend it, and save as UTF-8.") from error
    return root


class _Builder:
    def __init__(self, file: Path) -> None:
        self._file, self._tree, self._lower, self._depth = file, TreeBuilder(), LowerKeys(file), 0
        self.data, self.close = self._tree.data, self._tree.close

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise DataError(
                f"{self._file} is nested over {limits.MAX_NESTING} levels deep, so it cannot be a"
                " label file."
            )
        self._tree.start(self._lower[tag.rpartition("}")[2]], self._lower.of(attributes))

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._tree.end(tag)

    def start_ns(self, prefix: str, uri: str) -> None:
        """The parser copies a namespace into every tag."""
        limits.check_count(self._file, len(uri), _LONGEST_NAMESPACE, "characters in a namespace")

    def declare_attribute(
        self, element: str, name: str, kind: str, default: str | None, required: int
    ) -> None:
        """The parser copies a default into every element."""
        if default is not None:
            raise DataError(f"{self._file} declares XML defaults, which are refused. Remove them.")
