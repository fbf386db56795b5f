"""Reading XLA's notation for shapes and layouts. Their `str` writes it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .arrays import Shape
from .checks import MAX_NESTING, ShapeError
from .composites import AnyShape, OpaqueShape, ProgramShape, TokenShape, TupleShape, ValueShape
from .element_types import ElementType
from .layouts import Layout, PaddingValue, SparseLayout
from .scanner import Scanner, Token

T = TypeVar("T")

_HANDLES: dict[str, ValueShape] = {"token": TokenShape(), "opaque": OpaqueShape()}
_UNSUPPORTED_ATTRIBUTES = {
    "D": "dimension level types",
    "#": "index types",
    "*": "pointer types",
    "SC": "split configurations",
    "P": "physical shapes",
    "M": "dynamic-shape metadata sizes",
}


def parse_shape(text: str, validate: bool = True) -> AnyShape:
    """Read an array, tuple, token, opaque or program shape, as XLA prints it.

    An array without a layout gets the default one. With `validate=False`, a layout is only checked
    for having as many dimensions as its array, as XLA's own parser does.

    Raises:
        ShapeError: If the text is malformed or invalid. The message points at the column.
    """
    parser = _Parser(text, validate)
    shape = parser.program_or_tuple() if parser.current.text == "(" else parser.shape()
    parser.expect("", "the end of the shape")
    return shape


def parse_layout(text: str, validate: bool = True) -> Layout | SparseLayout:
    """Read a layout on its own, such as "{1,0:T(2,2)}" or "sparse{10}"."""
    parser = _Parser(text, validate)
    first = parser.current
    layout = parser.layout()
    parser.expect("", "the end of the layout")
    if validate:
        parser.blame(first, layout.validate)
    return layout


class _Parser(Scanner):
    """A recursive-descent parser with one method for each rule of the grammar."""

    def __init__(self, text: str, validate: bool) -> None:
        super().__init__(text)
        self._validate = validate

    def blame(self, token: Token, build: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Call `build`, and make any complaint of its point at `token`."""
        try:
            return build(*args, **kwargs)
        except ShapeError as error:
            raise self.error(str(error), token) from None

    def program_or_tuple(self) -> ProgramShape | TupleShape:
        first = self.current
        parameters = self.enclosed("(", self.parameter, ")")
        names = [name for name, _ in parameters]
        shapes = [shape for _, shape in parameters]
        if self.current.text != "->" and all(name is None for name in names):
            return self.blame(first, TupleShape, shapes)
        self.expect("->")
        return ProgramShape(shapes, self.shape(), [name or None for name in names])

    def parameter(self) -> tuple[str | None, ValueShape]:
        """A shape and the name before it: empty for "(unknown)", and None if there is none."""
        name = None
        if (self.current.text, self.following.text) == ("(", "unknown"):
            name = ""
            for text in "(", "unknown", ")", ":":
                self.expect(text)
        elif self.current.kind == "name" and self.following.text == ":":
            name = self.take().text
            self.take()
        return name, self.shape()

    def shape(self, depth: int = 0) -> ValueShape:
        if self.current.text == "(":
            if depth == MAX_NESTING:
                raise self.error(f"tuples nest at most {MAX_NESTING} levels deep")
            return TupleShape(self.enclosed("(", partial(self.shape, depth + 1), ")"))
        if self.current.text in _HANDLES:
            handle = _HANDLES[self.take().text]
            self.expect("[")
            self.expect("]")
            return handle
        if (self.current.text, self.following.text) == ("b", "("):
            raise self.error("buffer shapes, b(...), are not supported; give the array inside")
        return self.array()

    def array(self) -> Shape:
        first = self.current
        element_type = self.element_type()
        dims = self.enclosed("[", self.dim, "]")
        layout: Layout | SparseLayout = Layout.default(len(dims))
        if (opener := self.current).text in ("{", "dense", "sparse"):
            if (opener.text, self.following.text) == ("{", "}"):
                raise self.error("a layout cannot be empty; leave '{}' out")
            layout = self.layout()
            if isinstance(layout, Layout) and layout.rank != len(dims):
                raise self.error(
                    f"the layout has rank {layout.rank}, but the array has rank {len(dims)}", opener
                )
        bounds = [bound for bound, _ in dims]
        dynamic = [flag for _, flag in dims]
        return self.blame(
            first, Shape, element_type, bounds, layout, dynamic=dynamic, validate=self._validate
        )

    def element_type(self) -> ElementType:
        if self.current.kind != "name":
            raise self.unexpected("a shape such as f32[3,5]")
        token = self.take()
        name = token.text.lower() if token.text.lower() in ElementType.__members__ else token.text
        element_type = self.blame(token, ElementType.of, name)
        if element_type.name != token.text:
            raise self.error(f"shape text writes {token.text} as {element_type}", token)
        return element_type

    def dim(self) -> tuple[int | None, bool]:
        """A dimension's bound, and whether it is dynamic."""
        if self.accept("?"):
            return None, True
        dynamic = self.accept("<=")
        if self.current.text.startswith("-"):
            raise self.error("sizes cannot be negative; '?' marks an unbounded one")
        return self.integer("a size"), dynamic

    def layout(self) -> Layout | SparseLayout:
        if self.accept("sparse"):
            self.expect("{")
            sparse = SparseLayout(self.integer("the maximum element count"))
            self.expect("}")
            return sparse
        self.accept("dense")
        self.expect("{", "a layout such as {1,0}")
        order = self.items(partial(self.integer, "a dimension number"), ":", "}")
        attributes = self.attributes() if self.accept(":") else {}
        self.expect("}", "'}' or an attribute (pad, fill, T, L, E, S: once each, in that order)")
        return Layout(order, **attributes)

    def attributes(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        if self.accept("pad"):
            attributes["padded_dims"] = self.enclosed("(", self.integer, ")")
        if self.accept("fill"):
            attributes["padding_value"] = self.argument(self.padding_value)
        if self.accept("T"):
            attributes["tiles"] = [self.tile()]
            while self.current.text == "(":
                attributes["tiles"].append(self.tile())
        for letter, name in ("L", "tail_alignment"), ("E", "element_bits"), ("S", "memory_space"):
            if self.accept(letter):
                attributes[name] = self.argument(self.integer)
        if meaning := _UNSUPPORTED_ATTRIBUTES.get(self.current.text):
            raise self.error(
                f"{meaning}, {self.current.text}(...), are not supported; leave it out"
            )
        return attributes

    def argument(self, read: Callable[[], T]) -> T:
        self.expect("(")
        value = read()
        self.expect(")")
        return value

    def padding_value(self) -> PaddingValue:
        token = self.take()
        return self.blame(token, PaddingValue.of, token.text)

    def tile(self) -> list[int | str]:
        return self.enclosed("(", self.tile_entry, ")")

    def tile_entry(self) -> int | str:
        return "*" if self.accept("*") else self.integer("a tile size or '*'")
