"""Cuts a core dump of faults.cu down to its tables and that program's own code. Usage: trim_dump.py FILE"""

import struct
import sys
from pathlib import Path

HEADER_BYTES = 64
SECTION = struct.Struct("<IIQQQQIIQQ")
CODE = 0x80000007
TABLES = range(0x8000000B, 0x80000010)


def trim(dump: bytes) -> bytes:
    (start,) = struct.unpack_from("<Q", dump, 40)
    (count,) = struct.unpack_from("<H", dump, 60)
    body, headers, numbers = bytearray(dump[:HEADER_BYTES]), [bytes(SECTION.size)], {0: 0}
    for number in range(count):
        _, kind, flags, address, offset, size, link, *rest = SECTION.unpack_from(dump, start + number * SECTION.size)
        data = dump[offset : offset + size]
        if data and (kind in TABLES or (kind == CODE and b"faulty_" in data)):
            numbers[number] = len(headers)
            headers.append(SECTION.pack(0, kind, flags, address, len(body), size, numbers.get(link, 0), *rest))
            body += data
    struct.pack_into("<Q", body, 40, len(body))
    struct.pack_into("<HH", body, 60, len(headers), 0)
    return bytes(body) + b"".join(headers)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(trim(path.read_bytes()))
