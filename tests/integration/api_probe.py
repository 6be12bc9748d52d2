"""Calls the daemon with a stock gRPC client: api_probe.py SOCKET CHECK [ARGUMENT...]."""
import gzip
import sys
from collections import Counter
from collections.abc import Callable, Iterable

import grpc
from google.protobuf import descriptor_pb2, empty_pb2

LIST_SESSIONS = "/tracerd.v1.Tracer/ListSessions"
RUN = "/tracerd.v1.Tracer/Run"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, data: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(data)) + data


def outcome(call: Callable[[], object]) -> str:
    try:
        call()
        return "OK"
    except grpc.RpcError as error:
        return f"{error.code().name} {error.details()}"


def print_tally(streams: Iterable[grpc.Call]) -> None:
    """Starts them all, then counts how their first answers turn out."""
    held = list(streams)
    codes = Counter(outcome(lambda: next(stream)).split()[0] for stream in held)
    for code, count in sorted(codes.items()):
        print(code, count)


def reflect(channel: grpc.Channel, request: bytes) -> bytes:
    method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    return bytes(next(channel.stream_stream(method)(iter([request]))))


def main(socket: str, check: str, *rest: str) -> None:
    channel = grpc.insecure_channel(f"unix:{socket}")
    if check == "health":
        print(channel.unary_unary("/grpc.health.v1.Health/Check")(b"").hex())
    if check == "reflection":
        print(b"tracerd.v1.Tracer" in reflect(channel, field(7, b"")))
        reply = empty_pb2.Empty.FromString(reflect(channel, field(4, b"tracerd.v1.Tracer")))
        # The reply's field 4 has the layout of a FileDescriptorSet.
        files = next(f.data for f in reply.UnknownFields() if f.field_number == 4)
        print(*(method.name for file in descriptor_pb2.FileDescriptorSet.FromString(files).file
                for service in file.service for method in service.method))
    if check == "unknown-field":
        counters = field(2, field(15, b"a filter"))
        print(outcome(lambda: next(channel.unary_stream(RUN)(field(1, field(2, counters))))))
    if check == "call":
        for path, request in (argument.split("=") for argument in rest):
            print(outcome(lambda: next(channel.unary_stream(path)(bytes.fromhex(request)), None)))
    if check == "zeros":
        print(outcome(lambda: channel.unary_unary(LIST_SESSIONS)(
            field(1, bytes(int(rest[0]))), compression=grpc.Compression[rest[1]])))
    if check == "cut-gzip":
        print(outcome(lambda: channel.unary_unary(LIST_SESSIONS)(
            gzip.compress(field(1, b"whole"))[:-4])))
    if check == "metadata":
        print(outcome(lambda: channel.unary_unary(LIST_SESSIONS)(
            b"", metadata=[("long", "a" * int(rest[0]))])))
    if check == "empty-sources":
        spec = field(1, field(2, b"") * int(rest[0]))
        print_tally(channel.unary_stream(RUN)(spec) for _ in range(int(rest[1])))
    if check == "streams":
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
        print_tally(watch(b"") for _ in range(int(rest[0])))


main(*sys.argv[1:])
