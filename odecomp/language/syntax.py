"""Text to a tree of `Node`s that remember their places. Needs neither sympy nor numpy."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from odecomp.errors import ModelError, Place
from odecomp.language.limits import MAX_NESTING
from odecomp.language.source import plain_typography
from odecomp.language.syntax_errors import Misplaced, describe
from odecomp.parameters import within_name

_CONTINUING = {"ADD", "MULTIPLY", "POWER", "COMPARE", "EQUALS", "TILDE", "_COMMA"}
_SUPERSCRIPTS = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+-0123456789")
_COMPARISONS = {"≤": "<=", "≥": ">=", "≠": "!="}
_NAMED = {"number", "name", "call", "derivative", "keyword", "by"}
_LED_BY_TOKEN = {"signed", "array", "inputs", "variation"}
# A level of brackets can hold a comparison, a sum, a product, a sign and a power.
_MAX_DEPTH = 3 * MAX_NESTING
_TOO_DEEP = f"this is nested deeper than the limit of {MAX_NESTING} levels"


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A rule of the grammar. `text` is its name, number or quoted text, if it has one."""

    kind: str
    place: Place
    text: str = ""
    children: tuple["Node", ...] = ()
    #: The signs between the children, or before the only one.
    operators: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def is_name(self, name: str) -> bool:
        return self.kind == "name" and self.text == name

    @property
    def is_of_time(self) -> bool:
        """Whether the node's only argument is `t`, as in `a(t)`."""
        return len(self.children) == 1 and self.children[0].is_name("t")

    @property
    def is_reference(self) -> bool:
        """Whether this is `X` or `X(t)`."""
        return self.kind == "name" or (self.kind == "call" and self.is_of_time)


def parse(text: str) -> list[Node]:
    """The statements of `text`."""
    plain, converter = plain_typography(text), _Converter(text)
    try:
        tree = _parser().parse(plain)
    except (UnexpectedCharacters, UnexpectedToken, Misplaced) as error:
        position, message, suggestion = describe(error, plain)
        line = plain.count("\n", 0, position) + 1
        column = position - plain.rfind("\n", 0, position)
        raise ModelError(message, converter.place(line, column), suggestion) from None
    return [converter.node(child, 0) for child in tree.children if isinstance(child, Tree)]


@cache
def _parser() -> Lark:
    grammar = files("odecomp.language").joinpath("model.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", postlex=_LineJoiner(), maybe_placeholders=False)


class _LineJoiner(PostLex):
    """Drops the line ends that do not end a statement, and keeps count of brackets."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        previous = ""
        for token in stream:
            if token.type == "_NEWLINE" and (opened or previous in _CONTINUING):
                continue
            if token.type in ("_OPEN", "OPEN_LIST"):
                opened.append(token)
                if len(opened) > MAX_NESTING:
                    raise Misplaced(token, _TOO_DEEP)
            elif token.type in ("_CLOSE", "_CLOSE_LIST") and opened:
                opened.pop()
            previous = token.type
            yield token


class _Converter:
    """Turns lark's trees into nodes, whose places and quoted texts are as the user wrote them."""

    def __init__(self, text: str) -> None:
        self.text, self.lines = text, text.split("\n")

    def place(self, line: int | None, column: int | None) -> Place:
        assert line is not None and column is not None
        return Place(line, column, self.lines[line - 1])

    def node(self, tree: Tree, depth: int) -> Node:
        kind = str(tree.data)
        tokens = [child for child in tree.children if isinstance(child, Token)]
        here = self.place(tokens[0].line, tokens[0].column) if tokens else None
        if depth > _MAX_DEPTH:
            raise ModelError(_TOO_DEEP, here)
        children = tuple(self.node(c, depth + 1) for c in tree.children if isinstance(c, Tree))
        operators = tuple(_COMPARISONS.get(token, str(token)) for token in tokens)
        if here is None:
            return Node(kind, children[0].place, "", children)
        if kind == "text":
            return Node(kind, here, self.text[tokens[0].start_pos : tokens[0].end_pos][1:-1])
        if kind == "within":
            return Node(kind, here, unicodedata.normalize("NFC", within_name(*operators)))
        if kind in _NAMED:
            name = unicodedata.normalize("NFC", operators[0])
            return Node(kind, here, name, children, operators[1:])
        if kind == "superscript":
            exponent = Node("number", here, operators[0].translate(_SUPERSCRIPTS))
            return Node("power", children[0].place, "", (*children, exponent))
        start = here if kind in _LED_BY_TOKEN else children[0].place
        return Node(kind, start, "", children, operators)
