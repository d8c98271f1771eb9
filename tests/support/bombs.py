"""Small files that would take vast time or memory, or write outside their folder."""

import struct
import zipfile
import zlib

from PIL import Image

from tests.support.forms import saved
from tests.support.layouts import put


def labelled(root, names=False):
    put(root / "images/a.png", saved(Image.new("L", (8, 8))))
    put(root / "labels/a.txt", "0 .5 .5 .2 .2")
    if names:
        put(root / "classes.txt", "fire")


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, before=b""):
    """A sound, black PNG of one bit a pixel, which is never held whole."""
    packer, size = zlib.compressobj(1), ((width + 7) // 8 + 1) * height
    rows = b"".join(packer.compress(bytes(min(2**22, size - at))) for at in range(0, size, 2**22))
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    body = png_chunk(b"IDAT", rows + packer.flush()) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + header + before + body


def picture(root):
    put(root / "fire/a.png", png(30_000, 30_000))


def wide_picture(root):
    put(root / "fire/a.png", png(70_000_000, 1))


def tall_picture(root):
    put(root / "fire/a.png", png(1, 70_000_000))


def picture_of_chunks(root):
    put(root / "fire/a.png", png(8, 8, png_chunk(b"prVt", b"a") * 3_000_000))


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


def flat_xml(root):
    put(root / "annotations.xml", "<annotations>" + "<a/>" * 2_000_000 + "</annotations>")


def xml_attributes(root):
    element = "<a" + "".join(f' {name}=""' for name in "bcdefghijk") + "/>"
    put(root / "annotations.xml", "<annotations>" + element * 1_000_001 + "</annotations>")


def xml_comment(root):
    put(root / "annotations.xml", f"<annotations><!--{'a' * 6 * 2**20}--></annotations>")


def xml_defaults(root):
    start = f'<!DOCTYPE annotations [<!ATTLIST a b CDATA "{"c" * 10_000}">]>'
    put(root / "annotations.xml", f"{start}<annotations>{'<a/>' * 10_000}</annotations>")


def xml_namespace(root):
    put(root / "annotations.xml", f'<annotations xmlns="{"a" * 10_000}"><a/></annotations>')


def manifest_rows(root):
    put(root / "labels.csv", "path,label\n" + "a,fire\n" * 750_001)


def manifest_lines(root):
    put(root / "labels.csv", "path,label\n" + "\r" * 2_000_000)


def manifest_columns(root):
    put(root / "labels.csv", "path,label" + "," * 16_383)


def manifest_row(root):
    put(root / "labels.csv", "path,label\n" + f'"{"a" * 100_000}\n",' * 3)


def manifest_sites(root):
    put(root / "labels.csv", "path,label,site\n" + "".join(f"a,fire,{n}\n" for n in range(10_001)))


def split_list(root):
    labelled(root, names=True)
    put(root / "train.txt", "\n" * 2_000_001)


def flat_json(root):
    put(root / "labels.json", "[" + "{}," * 6_000_000 + "0]")


def yaml_aliases(root):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(10)]
    labelled(root)
    put(root / "data.yaml", "\n".join(["a0: &a0 fire", *lines, "names: *a10"]))


def yaml_nesting(root):
    labelled(root)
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
    wide_picture: "no side may be over 65,500",
    tall_picture: "no side may be over 65,500",
    flat_xml: "over 2,000,000 XML elements",
    xml_comment: "comment of over 4 MiB",
    xml_defaults: "declares XML defaults",
    xml_namespace: "characters in a namespace",
    manifest_rows: "over 750,000 rows",
    manifest_lines: "over 2,000,000 lines",
    manifest_columns: "over 16,384 columns",
    manifest_row: "line 2 .* far too long",
    manifest_sites: "over 10,000 sites",
    split_list: "over 2,000,000 lines",
    flat_json: "more values than fit in 2 GB",
    xml_entities: "declares XML entities",
    xml_nesting: "nested over 64 levels deep",
    yaml_aliases: "over 16 YAML aliases",
    yaml_nesting: "nested over 64 levels deep",
    json_nesting: "nested too deeply",
    long_label_file: "is over 128 MiB",
    linked_folder: "links back to a folder above it",
    deep_folders: "over 32 deep",
}
SLOWER = {
    picture_of_chunks: "millions of tiny parts",
    xml_attributes: "over 8,000,000 XML attributes",
}
"""Too large for the tests, and so left to scripts/check_bombs.py."""
