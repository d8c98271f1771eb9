"""Small files that would take vast time or memory, or write outside their folder."""

import struct
import zipfile
import zlib

from PIL import Image

from tests.support.forms import saved
from tests.support.layouts import put


def _labelled(root):
    put(root / "images/a.png", saved(Image.new("L", (8, 8))))
    put(root / "labels/a.txt", "0 .5 .5 .2 .2")


def picture(root):
    """A sound PNG of 30,000 by 30,000 pixels."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    side, packer = 30_000, zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes((side // 8 + 1) * 1000)) for _ in range(side // 1000))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    body = chunk(b"IDAT", rows + packer.flush()) + chunk(b"IEND", b"")
    put(root / "fire/a.png", b"\x89PNG\r\n\x1a\n" + header + body)


def jpeg_header(root):
    content = saved(Image.new("RGB", (16, 16)), "JPEG", progressive=True)
    at = content.index(b"\xff\xc2") + 5
    put(root / "fire/a.jpg", content[:at] + struct.pack(">HH", 65000, 65000) + content[at + 4 :])


def xml_entities(root):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    start = f'<!DOCTYPE annotation [<!ENTITY e0 "fire">{entities}]>'
    put(root / "a.png", saved(Image.new("L", (8, 8))))
    put(root / "a.xml", f"{start}<annotation><object><name>&e10;</name></object></annotation>")


def xml_nesting(root):
    put(root / "annotations.xml", "<annotations>" + "<a>" * 1_000_000)


def yaml_aliases(root):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(10)]
    _labelled(root)
    put(root / "data.yaml", "\n".join(["a0: &a0 fire", *lines, "names: *a10"]))


def yaml_nesting(root):
    _labelled(root)
    put(root / "data.yaml", "names: " + "[" * 100_000)


def json_nesting(root):
    put(root / "labels.json", "[" * 1_000_000)


def long_label_file(root):
    with put(root / "labels.json", "").open("wb") as file:
        file.truncate(2**31)


def linked_folder(root):
    (root / "fire").mkdir(parents=True)
    (root / "fire" / "again").symlink_to(root / "fire")


def deep_folders(root):
    root.joinpath(*"d" * 40).mkdir(parents=True)


def climbing_archive(file, name="fire-dataset-dunnings/../../outside.txt", mode=0o100644):
    with zipfile.ZipFile(put(file, ""), "w") as archive:
        archive.writestr("fire-dataset-dunnings/README.txt", "harmless")
        member = zipfile.ZipInfo(name)
        member.external_attr = mode << 16
        archive.writestr(member, "..")
    return file


CAUSES = {
    picture: "over 80,000,000 pixels",
    jpeg_header: "over 80,000,000 pixels",
    xml_entities: "declares XML entities",
    xml_nesting: "nested over 64 deep",
    yaml_aliases: "over 16 YAML aliases",
    yaml_nesting: "nested over 64 deep",
    json_nesting: "nested too deeply",
    long_label_file: "is over 128 MiB",
    linked_folder: "links back to a folder above it",
    deep_folders: "over 32 deep",
}
