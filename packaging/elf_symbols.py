"""Reads the dynamic symbols of a 64-bit little-endian ELF file, and edits their versions in place.

patchelf can do the rest of what a release needs, but cannot rename a version.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

SHT_DYNAMIC, SHT_DYNSYM = 6, 11
SHT_VERDEF, SHT_VERNEED, SHT_VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
DT_NEEDED = 1
VER_FLG_BASE = 1
UNVERSIONED = 1


@dataclass
class Version:
    name: str
    # The library that must have it; empty for one that this file defines.
    library: str
    name_offset: int
    hash_offset: int


@dataclass
class Symbol:
    name: str
    defined: bool
    version: Version | None
    version_offset: int


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes = bytearray(path.read_bytes())
        table, count = self._read("Q", 0x28)[0], self._read("H", 0x3C)[0]
        # The type, offset, size, link and info of each.
        headers = [self._read("4xI16xQQII", table + 64 * i) for i in range(count)]
        self._sections = {header[0]: header[1:] for header in headers}
        self._strings = headers[self._sections[SHT_DYNSYM][2]][1]

        start, size = self._sections[SHT_DYNAMIC][:2]
        self.needed = [self._string(value) for tag, value in
                       struct.iter_unpack("<qQ", self._bytes[start:start + size])
                       if tag == DT_NEEDED]
        self.versions = dict(self._defined_versions()) | dict(self._needed_versions())
        self.symbols = list(self._symbols())

    def drop_version(self, symbol: Symbol) -> None:
        struct.pack_into("<H", self._bytes, symbol.version_offset, UNVERSIONED)

    def rename_version(self, version: Version, name: str) -> None:
        assert len(name) == len(version.name)
        struct.pack_into(f"{len(name)}s", self._bytes, self._strings + version.name_offset,
                         name.encode())
        struct.pack_into("<I", self._bytes, version.hash_offset, elf_hash(name.encode()))

    def save(self, path: Path) -> None:
        path.write_bytes(self._bytes)

    def _read(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self._bytes, offset)

    def _string(self, offset: int) -> str:
        start = self._strings + offset
        return self._bytes[start:self._bytes.index(0, start)].decode()

    def _defined_versions(self) -> Iterator[tuple[int, Version]]:
        at, _, _, count = self._sections.get(SHT_VERDEF, (0, 0, 0, 0))
        for _ in range(count):
            flags, index, names, following = self._read("2xHH6xII", at)
            name = self._read("I", at + names)[0]
            if not flags & VER_FLG_BASE:
                yield index, Version(self._string(name), "", name, at + 8)
            at += following

    def _needed_versions(self) -> Iterator[tuple[int, Version]]:
        at, _, _, count = self._sections.get(SHT_VERNEED, (0, 0, 0, 0))
        for _ in range(count):
            versions, library, first, following = self._read("2xHIII", at)
            entry = at + first
            for _ in range(versions):
                index, name, step = self._read("6xHII", entry)
                yield index, Version(self._string(name), self._string(library), name, entry)
                entry += step
            at += following

    def _symbols(self) -> Iterator[Symbol]:
        start, size = self._sections[SHT_DYNSYM][:2]
        indexes = self._sections.get(SHT_VERSYM, (0,))[0]
        for i, (name, info, section) in enumerate(
                struct.iter_unpack("<IBxH16x", self._bytes[start:start + size])):
            is_local = info >> 4 == 0
            if not is_local:
                index = self._read("H", indexes + 2 * i)[0] & 0x7FFF if indexes else UNVERSIONED
                yield Symbol(self._string(name), section != 0, self.versions.get(index),
                             indexes + 2 * i)
