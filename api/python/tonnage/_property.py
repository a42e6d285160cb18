from typing import Any


class Property(str):
    """A key. As in OpenVINO, key() is the key as well, and key(value) is the pair."""

    def __call__(self, *value: Any) -> Any:
        return (str(self), *value) if value else str(self)
