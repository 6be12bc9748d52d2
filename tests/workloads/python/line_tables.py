"""Prints, for each code object of some large modules, its table of lines and what this Python makes
of it: a row of JSON with the line of each instruction, in the units of a frame."""

import argparse
import dis
import inspect
import json
import sys
import typing
from types import CodeType


def lines_of(code: typing.Any) -> list[tuple[int, int]]:
    if sys.hexversion < 0x030a0000:
        return list(dis.findlinestarts(code))
    unit = 2 if sys.hexversion < 0x030b0000 else 1
    return [(offset // unit, line or 0) for start, end, line in code.co_lines()
            for offset in range(start, end, 2)]


def show(code: typing.Any) -> None:
    table = code.co_lnotab if sys.hexversion < 0x030a0000 else code.co_linetable
    print(json.dumps({"minor": sys.version_info.minor, "first": code.co_firstlineno,
                      "table": list(table), "lines": lines_of(code)}))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            show(constant)


for module in (argparse, typing):
    show(compile(inspect.getsource(module), "module", "exec"))
