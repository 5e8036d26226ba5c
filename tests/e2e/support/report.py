"""Running `lspy report`, and making pprof files as other tools write them."""

import json
import subprocess

from support.lspy import LSPY


def run_report(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options}
    return subprocess.run([LSPY, "report", *map(str, arguments)], **options)


def report(*arguments, **options):
    """The standard output of a report that must succeed."""
    done = run_report(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def folded(*paths):
    """Counts by stack, such as {"main;work": 3}."""
    lines = report("-f", "folded", *paths).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def rows(*arguments):
    return json.loads(report("-j", *arguments))["rows"]


def shares(column, *arguments):
    """The "self" or "total" of each row in percent, by name.  Of namesakes, the first counts."""
    table = json.loads(report("-j", *arguments))
    return {row["name"]: 100 * row[column] / table["total"] for row in reversed(table["rows"])}


def _varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields):
    """A protobuf message from (field number, int or bytes) pairs."""
    return b"".join(
        _varint(number << 3) + _varint(value) if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields)


def pprof(samples, types=(("samples", "count"), ("cpu", "nanoseconds")), comment=None):
    """An unpacked pprof file from (stack, values, labels) triples.

    A stack is leaf first.  Each location in it is a list of (name, file, line), inlined functions
    first, after an optional mapping name.
    """
    strings, fields = {b"": 0}, []

    def text(value):
        return strings.setdefault(value if isinstance(value, bytes) else value.encode(),
                                  len(strings))

    def add(number, *content):
        identifier = 1000 + 7 * len(fields)
        fields.append((number, message((1, identifier), *content)))
        return identifier

    def line(name, file, number):
        return 4, message((1, add(5, (2, text(name)), (4, text(file)))), (2, number))

    def location(parts):
        mapping = [(2, add(3, (5, text(part)))) for part in parts if isinstance(part, str)]
        lines = [line(*part) for part in parts if not isinstance(part, str)]
        return 1, add(4, *mapping, (3, 0x1234), *lines)

    fields += [(1, message((1, text(kind)), (2, text(unit)))) for kind, unit in types]
    for stack, values, labels in samples:
        content = [location(parts) for parts in stack] + [(2, value) for value in values]
        content += [(3, message((1, text(key)), (2, text(labels[key])))) for key in labels]
        fields.append((2, message(*content)))
    if comment:
        fields.append((13, text(comment)))
    return message(*fields, *((6, string) for string in strings))
