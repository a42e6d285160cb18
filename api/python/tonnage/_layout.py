from __future__ import annotations

from tonnage.errors import InvalidArgument

ANY = "?"
REST = "..."
_SHORT_NAMES = {"BATCH": "N", "CHANNELS": "C", "DEPTH": "D", "HEIGHT": "H", "WIDTH": "W"}


class Layout:
    """Names for axes: Layout("NHWC"), Layout("[N,C,H,W]"), Layout("?C??") or Layout("N...C")."""

    def __init__(self, text: str | Layout = "") -> None:
        text = str(text).upper().replace(" ", "")
        if text.startswith("[") and text.endswith("]"):
            names = [_SHORT_NAMES.get(name, name) for name in text[1:-1].split(",")]
        else:
            before, rest, after = text.partition(REST)
            names = [*before, rest, *after]
        self._names = [name for name in names if name] or [REST]
        given = [name for name in self._names if name != ANY]
        if len(set(given)) < len(given) or not all(n == REST or n.isidentifier() for n in given):
            raise InvalidArgument(f"'{text}' is not a layout; name each axis once, as in 'NHWC'")

    @property
    def empty(self) -> bool:
        return self._names == [REST]

    def has_name(self, name: str) -> bool:
        return name.upper() in self._names

    def get_index_by_name(self, name: str) -> int:
        """Negative for an axis that follows "..."."""
        if not self.has_name(name):
            raise InvalidArgument(f"the layout {self} has no axis {name}; name it with set_layout")
        index = self._names.index(name.upper())
        return index - len(self._names) if REST in self._names[:index] else index

    def names(self, rank: int) -> list[str]:
        """One for each axis of a tensor, with "?" for those that have none."""
        missing = rank - len(self._names) + (REST in self._names)
        if missing < 0 or (missing > 0 and REST not in self._names):
            raise InvalidArgument(f"the layout {self} does not suit a tensor of rank {rank}")
        return [n for name in self._names for n in ([ANY] * missing if name == REST else [name])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout | str) and self._names == Layout(other)._names

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"[{','.join(self._names)}]"

    to_string = __str__

    def __repr__(self) -> str:
        return f"<Layout: {self}>"


def permuted(layout: Layout, order: list[int]) -> Layout:
    if sorted(order) != list(range(len(order))):
        raise InvalidArgument(f"{order} is not an order of {len(order)} axes")
    names = layout.names(len(order))
    return layout if layout.empty else Layout(f"[{','.join(names[axis] for axis in order)}]")


def order_between(source: Layout, target: Layout, rank: int) -> list[int]:
    """The transposition from one to the other. Axes that only one names keep their order."""
    have, want = source.names(rank), target.names(rank)
    shared = set(have) & set(want) - {ANY}
    spare = [axis for axis, name in enumerate(have) if name not in shared]
    order = [have.index(name) if name in shared else spare.pop(0) for name in want]
    if any(
        ANY not in (have[axis], name) and have[axis] != name
        for axis, name in zip(order, want, strict=True)
    ):
        raise InvalidArgument(f"the layout {source} cannot become {target}: their names differ")
    return order
