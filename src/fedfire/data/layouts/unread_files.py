"""Files that look like labels, and that no reader understood."""

import re
from pathlib import Path

from fedfire.data.decoding import SUFFIXES
from fedfire.data.labels import bare, fold, label_named
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import read_start
from fedfire.data.layouts.tree import FileTree
from fedfire.data.pictures import Skipped
from fedfire.progress import count, some

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_TEXT = (".txt", ".lst", ".dat", ".label", ".labels", ".ann", ".gt")
_STRUCTURED = (
    *(".json", ".jsonl", ".ndjson", ".geojson", ".manifest", ".odgt"),
    *(".xml", ".xgtf", ".yaml", ".yml", ".csv", ".tsv"),
)
_BINARY = (".mat", ".npy", ".npz", ".parquet", ".tfrecord", ".record", ".pkl", ".h5", ".hdf5")

_ABOUT_THE_SET = re.compile("readme|licen[cs]e|copying|citation|changelog|labelmap|sums$")
_NAMED_AS_LABELS = re.compile("label|annot|groundtruth|bbox|boxes|^gt$")
_KEYS = {
    *("label", "labels", "class", "classes", "names", "category", "categories"),
    *("annotation", "annotations", "objects", "regions", "shapes", "polygon"),
    *("bbox", "bndbox", "box", "boxes", "xmin"),
}
_ROW_OF_NUMBERS = re.compile(r"(?m)(?<![\w.])(-?[\d.]{1,24}[ \t,;]{1,8}){3}-?\d")
_START_BYTES = 2**14


def unread_labels(tree: FileTree, collector: LabelCollector) -> list[Path]:
    unused = tree.files(*_TEXT, *_STRUCTURED, *_BINARY, *WORKBOOKS)
    unused = [file for file in unused if file not in collector.used]
    masks = [mask for mask in tree.masks if mask not in collector.owners]
    if not unused:
        return masks
    names = {fold(name) for file in tree.pictures + tree.clips for name in (file.name, file.stem)}
    return [file for file in unused if _looks_like_labels(file, names, tree)] + masks


def report_unread(files: list[Path], tree: FileTree, collector: LabelCollector) -> None:
    """Each goes among the skipped, ahead of the pictures that it may explain."""
    masks = set(tree.masks)
    named = [Skipped(file, _reason(file, file in masks)) for file in files]
    paths = set(files)
    collector.skipped = named + [skip for skip in collector.skipped if skip.path not in paths]
    # One of each kind comes first, so that a thousand masks do not hide a workbook.
    firsts = {skip.path.suffix.lower(): skip for skip in reversed(named)}.values()
    if shown := [skip.path for skip in dict.fromkeys([*reversed(firsts), *named])]:
        collector.unread = (
            f"{count(len(files), 'file')} in {tree.root} may hold labels that were not understood:"
            f" {some(('/'.join(tree.parts(file)) for file in shown), 5)}. To use such labels,"
            " export them as COCO, YOLO, Pascal VOC, LabelMe, CVAT or Label Studio, or as a CSV"
            " file with the columns path and label."
        )


def _reason(file: Path, is_mask: bool) -> str:
    if is_mask:
        return "it looks like a mask of another picture, and masks are not read"
    if file.suffix.lower() in WORKBOOKS:
        return "it is a workbook; if it holds labels, save its sheet as 'CSV UTF-8'"
    return "it looks like labels, but its layout was not understood"


def _looks_like_labels(file: Path, pictures: set[str], tree: FileTree) -> bool:
    suffix, stem = file.suffix.lower(), bare(file.stem)
    if fold(file.stem) in pictures or suffix in WORKBOOKS or suffix in _BINARY:
        return True
    # Pascal VOC keeps a list of pictures for each class and split, beside the labels themselves.
    if _ABOUT_THE_SET.search(stem) or "imagesets" in map(bare, tree.parts(file)):
        return False
    # Text saved as UTF-16 has a zero beside each letter.
    text = read_start(file, _START_BYTES).replace("\0", "")
    words = set(map(fold, re.findall(r"\w[\w.-]*", text)))
    if any(word[word.rfind(".") :] in SUFFIXES for word in words):
        return True
    if suffix in _TEXT and _is_list_of_classes(text):
        return False
    if _NAMED_AS_LABELS.search(stem) or tree.in_label_folder(file):
        return bool(text.strip())
    has_class = any(label_named(word) in ("fire", "smoke") for word in words)
    if any(word in pictures for word in words if has_class or not word.isdecimal()):
        return True
    if suffix in _TEXT:
        return bool(_ROW_OF_NUMBERS.search(text))
    return not _KEYS.isdisjoint(words)


def _is_list_of_classes(text: str) -> bool:
    """As LabelMe's labels.txt is: a few different names, which say nothing of any picture."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return (
        len(set(lines)) == len(lines)
        and not re.search(r"\d", text)
        and any(map(label_named, lines))
    )
