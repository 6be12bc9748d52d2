#!/usr/bin/python3
"""Prints a process's events: client.py SOCKET PID EVENT.

It needs python3-grpcio and python3-grpc-tools, and the .proto files.
"""
import importlib
import itertools
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

grpc = importlib.import_module("grpc")
PROTO = pathlib.Path(__file__).resolve().parents[2] / "proto"


def load_api() -> tuple[Any, Any]:
    with tempfile.TemporaryDirectory() as out:
        files = [str(path) for path in PROTO.glob("tracerd/v1/*.proto")]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}",
                        f"--python_out={out}", f"--grpc_python_out={out}", *files], check=True)
        sys.path.insert(0, out)
        return (importlib.import_module("tracerd.v1.service_pb2"),
                importlib.import_module("tracerd.v1.service_pb2_grpc"))


def values(field: Any, column: Any, rows: int, strings: list[bytes],
           units: list[bytes]) -> list[Any]:
    deltas = list(column.deltas) + [0] * (rows - len(column.deltas))
    numbers = [total % 2**64 for total in itertools.accumulate(deltas)]
    if field.type in (field.STRING, field.BYTES):
        return [strings[number] for number in numbers]
    if field.type == field.LABELS:
        return [units[number] for number in numbers]
    if field.type == field.SIGNED:
        return [number - 2**64 * (number >= 2**63) for number in numbers]
    return numbers


def main(socket: str, pid: str, event: str) -> None:
    messages, service = load_api()
    tracer = service.TracerStub(grpc.insecure_channel(f"unix:{socket}"))
    spec = {"target": {"pids": [int(pid)]}, "sources": [{"events": {"select": [{"name": event}]}}]}
    schemas: list[Any] = []
    strings: list[bytes] = []
    units: list[bytes] = []
    for message in tracer.Run(messages.RunRequest(spec=spec)):
        if message.HasField("header"):
            print("tracing on", message.header.host.name, flush=True)
        if message.HasField("summary"):
            print("delivered", message.summary.delivered, "lost", message.summary.lost)
        batch = message.batch
        if batch.starts_segment:
            schemas, strings, units = [None], [b""], [b""]
        schemas += batch.definitions.schemas
        strings += batch.definitions.strings
        units += [labels.unit for labels in batch.definitions.labels]
        for table in batch.tables:
            fields = schemas[table.schema].fields
            columns = [values(field, column, table.rows, strings, units)
                       for field, column in zip(fields, table.columns)]
            for row in zip(*columns):
                print(schemas[table.schema].name,
                      *(f"{field.name}={value!r}" for field, value in zip(fields, row)))


if __name__ == "__main__":
    main(*sys.argv[1:])
