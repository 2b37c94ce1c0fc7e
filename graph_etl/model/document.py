"""A YAML file as dicts, lists and text, with the line of every key.

Scalars stay text until the schema says what they are, so `ON`, `NO` and `007` are names.
"""

import re
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from graph_etl.errors import UsageError
from graph_etl.model.faults import Fault, Locator, Place

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MAX_LEVELS = 30


def read_document(path: Path) -> tuple[Any, Locator, list[Fault]]:
    """The file's content, the line of each key, and faults such as repeated keys."""
    reader = _NodeReader(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is not a model.")
        root = _composed(path.read_bytes())
        content = None if root is None else reader.value(root, ())
    except FileNotFoundError:
        raise UsageError(f"There is no model at {path}. Name one, or run: graph-etl init --help") from None
    except OSError as error:
        raise UsageError(f"The model {path} cannot be read: {error.strerror}.") from None
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        hint = "Indent with spaces, and quote text that holds any of : # [ ] { } , * &"
        if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
            hint = "The file has no-break spaces, as text copied from a web page does. Use plain spaces."
        raise UsageError(f"{path}:{line}: this is not valid YAML: {error.problem}. {hint}") from None
    except YAMLError as error:
        raise UsageError(f"{path}: {' '.join(str(error).split())}. Save the model as UTF-8 text.") from None
    except RecursionError:
        raise reader.too_large() from None
    return content, Locator(str(path), reader.lines), reader.faults


def _composed(text: bytes) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore", category=ReusedAnchorWarning):  # YAML allows reuse.
            return yaml.compose(text)  # type: ignore[no-any-return]
    except ValueError, OverflowError, AssertionError:  # ruamel.yaml raises these for the two cases below.
        problem = "it has an escape that is no character, or an unknown %YAML version"
        raise MarkedYAMLError(problem=problem, problem_mark=yaml.reader.get_mark()) from None


class _NodeReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.faults: list[Fault] = []
        self.values = 0

    def too_large(self) -> UsageError:
        return UsageError(
            f"{self.path} has more than {MAX_VALUES:,} values or {MAX_LEVELS} levels once its aliases "
            "are expanded. Look for an alias that repeats itself or other aliases."
        )

    def value(self, node: Node, place: Place) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or len(place) > MAX_LEVELS:
            raise self.too_large()
        if str(node.tag).startswith("!"):  # The tag would be dropped silently.
            self.faults.append(Fault(place, f"YAML reads {node.tag} as a tag, and a model has none. Quote the text."))
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        if isinstance(node, SequenceNode):
            self.lines.update({(*place, n): item.start_mark.line + 1 for n, item in enumerate(node.value)})
            return [self.value(item, (*place, n)) for n, item in enumerate(node.value)]
        is_null = (
            isinstance(node, ScalarNode)
            and not node.style
            and node.value in ("", "~", "null")
            and "nulls" not in place[-2:]
        )
        return None if is_null else self._text(node, place)

    def _text(self, node: Node, place: Place) -> str:
        """A scalar's text with surrogate pairs joined. JSON writes an emoji as two escapes, which YAML leaves apart."""
        text: str = node.value
        if re.search("[\ud800-\udfff]", text):
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if text.count("\ufffd") > node.value.count("\ufffd"):
                self.faults.append(Fault(place, "this holds half of a Unicode surrogate pair. Write the character."))
        return text

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.faults.append(Fault(place, "a key must be a name. Quote text that starts with { or [."))
            elif str(key.tag).endswith(":merge"):
                for part in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(borrowed := self.value(part, place), dict):
                        merged = borrowed | merged
                    else:
                        self.faults.append(Fault(place, "<< takes an alias of a mapping."))
            else:
                here = (*place, name := self._text(key, place))
                if name in own:
                    cause = f"repeats the key on line {self.lines[here]}. Keep one of them."
                    self.faults.append(Fault(here, cause))
                self.lines[here] = key.start_mark.line + 1
                own[name] = self.value(value, here)
        return merged | own
