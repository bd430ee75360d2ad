"""The fields that most items lack, as lua/lib/extras.lua stores them."""

import struct
from typing import NamedTuple

_NUMBERS = struct.Struct(">ddiddiIB")
_LENGTH = struct.Struct(">H")


class Extras(NamedTuple):
    """Times are in milliseconds. -1 and no bytes mean "not given"."""

    ttl: float = -1
    expires: float = -1
    seats: int = -1
    cost: float = -1
    cooldown: float = -1
    cooldown_seats: int = -1
    size: int = 0
    """That of a payload which is stored apart from the record."""
    expiries: int = 0
    flow: bytes = b""
    resources: bytes = b""
    trace: bytes = b""
    error: bytes = b""


def with_length(text: bytes) -> bytes:
    return _LENGTH.pack(len(text)) + text


def encode(extras: Extras) -> bytes:
    return _NUMBERS.pack(*extras[:8]) + b"".join(map(with_length, extras[8:]))


def decode(record: bytes, position: int) -> tuple[Extras, int]:
    """Returns the position after them too."""
    fields = list(_NUMBERS.unpack_from(record, position))
    position += _NUMBERS.size
    for _ in range(4):
        start = position + 2
        position = start + (record[position] << 8 | record[position + 1])
        fields.append(record[start:position])
    return tuple.__new__(Extras, fields), position
