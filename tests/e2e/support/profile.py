"""A pprof reader that shares no code with lspy."""
import functools
import gzip
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Dict, List, NamedTuple


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        yield tag >> 3, value, at


def field_ends(data):
    """The offset behind each field of a protobuf message."""
    return [end for _, _, end in _fields(data)]


def _message(data):
    fields = defaultdict(list)
    for number, value, _ in _fields(data):
        fields[number].append(value)
    return fields


def _numbers(values):
    for value in values:
        at = 0
        while isinstance(value, bytes) and at < len(value):
            number, at = _varint(value, at)
            yield number
        if isinstance(value, int):
            yield value


def _one(fields, number):
    return fields[number][-1] if fields[number] else 0


@functools.lru_cache(maxsize=None)
def _is_named(name):
    return re.compile(rf"{re.escape(name)}(\Z| \()").match


class Frame(NamedTuple):
    name: str
    file: str
    line: int
    first_line: int
    mapping: str  # a binary's path, or "[lua]", "[lua jit]", "[ruby]", "[ruby jit]" or "[lspy]"
    address: int

    @property
    def label(self):
        """The name without the file that a Ruby body or template has in it."""
        return self.name.removesuffix(f" ({self.file})")

    @property
    def is_script(self):
        return self.mapping.startswith(("[lua", "[ruby"))


@dataclass
class Sample:
    frames: List[Frame]  # root first
    count: int
    nanoseconds: int
    labels: Dict[str, str]

    @property
    def names(self):
        return [frame.name for frame in self.frames]

    @property
    def script(self):
        return [frame for frame in self.frames if frame.is_script]

    @property
    def whole(self):
        return not self.frames[0].name.startswith("[truncated")

    @property
    def given_up(self):
        """The collector outran every attempt.  The VM's state is known, but no frame is."""
        return self.names == ["[truncated: stale object]"]

    def has(self, *names):
        """Whether these frames occur in this order.  A Lua name may lack its " (file:line)"."""
        rest = iter(self.names)
        return all(any(map(_is_named(name), rest)) for name in names)


class Profile:
    def __init__(self, data):
        top = _message(gzip.decompress(data))
        text = [string.decode() for string in top[6]]
        mappings, functions, locations = (
            {_one(entry, 1): entry for entry in map(_message, top[number])} for number in (3, 5, 4))

        def frames(location):
            mapping = text[_one(mappings[_one(location, 2)], 5)] if _one(location, 2) else ""
            for line in map(_message, location[4]):
                function = functions[_one(line, 1)]
                yield Frame(text[_one(function, 2)], text[_one(function, 4)], _one(line, 2),
                            _one(function, 5), mapping, _one(location, 3))

        frames_of = {key: list(frames(location)) for key, location in locations.items()}
        self.samples = [
            Sample([frame for key in _numbers(sample[1]) for frame in frames_of[key]][::-1],
                   *_numbers(sample[2]),
                   {text[_one(label, 1)]: text[_one(label, 2)]
                    for label in map(_message, sample[3])})
            for sample in map(_message, top[2])]
        self.types = [(text[_one(kind, 1)], text[_one(kind, 2)]) for kind in map(_message, top[1])]
        self.mappings = [text[_one(mapping, 5)] for mapping in mappings.values()]
        self.comments = [text[index] for index in _numbers(top[13])]
        self.duration = _one(top, 10) / 1e9

    def count(self, test=lambda sample: True):
        return sum(sample.count for sample in self.samples if test(sample))

    def seconds(self, test=lambda sample: True):
        return sum(sample.nanoseconds for sample in self.samples if test(sample)) / 1e9

    def share(self, test, among=lambda sample: True):
        """Of the number of samples, from 0 to 1."""
        assert self.count(among), f"no such samples in\n{self}"
        return self.count(lambda sample: among(sample) and test(sample)) / self.count(among)

    def time_share(self, test, among=lambda sample: True):
        return self.seconds(lambda sample: among(sample) and test(sample)) / self.seconds(among)

    def hottest(self, test=lambda sample: True):
        return max(filter(test, self.samples), key=lambda sample: sample.count)

    def __repr__(self):
        stacks = Counter()
        for sample in self.samples:
            stacks[";".join(sample.names)[-600:]] += sample.count
        cut = [item for item in stacks.most_common() if item[0].startswith("[truncated")]
        shown = dict(stacks.most_common(8) + cut[:5])
        return "\n".join(self.comments + [f"{count} {stack}" for stack, count in shown.items()])
