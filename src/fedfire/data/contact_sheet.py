"""A contact sheet: some pictures of each class with their boxes, to see that labels are right."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from PIL import Image, ImageDraw, ImageFont

from fedfire.data.decoding import open_picture
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture

COLUMNS, ROWS = 8, 2
_CELL, _CAPTION, _HEADING, _GAP = (224, 168), 32, 36, 6
COLOURS = {"fire": (255, 40, 200), "smoke": (0, 230, 255), "neutral": (200, 200, 200)}
"""Neither flames nor smoke have these, so that a box stands out from what it holds."""
_PAPER = (24, 24, 24)


def draw_sheet(pictures: Sequence[Picture]) -> Image.Image:
    classes = {label: [p for p in pictures if p.label == label] for label in CLASSES}
    chosen = {label: _choose(held) for label, held in classes.items() if held}
    across, down = _CELL[0] + _GAP, _CELL[1] + _CAPTION + _GAP
    heights = {label: _HEADING + -(-len(some) // COLUMNS) * down for label, some in chosen.items()}
    sheet = Image.new("RGB", (_GAP + COLUMNS * across, sum(heights.values())), _PAPER)
    pen, top = ImageDraw.Draw(sheet), 0
    for label, some in chosen.items():
        heading = f"{label}: {len(some)} of {len(classes[label]):,}"
        pen.text((_GAP, top + 6), heading, COLOURS[label], ImageFont.load_default(20))
        for at, picture in enumerate(some):
            row, column = divmod(at, COLUMNS)
            sheet.paste(_cell(picture), (_GAP + column * across, top + _HEADING + row * down))
        top += heights[label]
    return sheet


def _choose(pictures: Sequence[Picture]) -> list[Picture]:
    """From each site in turn, and from each of a site's groups before a second from any."""
    ranked: dict[str, list[tuple[int, bool, bytes, int]]] = defaultdict(list)
    seen: dict[tuple[str, str], int] = defaultdict(int)
    for at in sorted(range(len(pictures)), key=lambda at: pictures[at].digest):
        p = pictures[at]
        seen[p.site, p.group] += 1
        ranked[p.site].append((seen[p.site, p.group], not p.boxes, p.digest, at))
    most = COLUMNS * ROWS
    turns = zip_longest(*(sorted(ranked[site])[:most] for site in sorted(ranked)))
    return [pictures[rank[-1]] for turn in turns for rank in turn if rank][:most]


def _cell(picture: Picture) -> Image.Image:
    whole = open_picture(picture)
    scale = min(_CELL[0] / whole.width, _CELL[1] / whole.height)
    image = whole.resize((max(1, round(whole.width * scale)), max(1, round(whole.height * scale))))
    cell = Image.new("RGB", (_CELL[0], _CELL[1] + _CAPTION), _PAPER)
    cell.paste(image)
    pen, font = ImageDraw.Draw(cell), ImageFont.load_default(12)
    right, bottom = image.width - 1, image.height - 1
    for box in picture.boxes:
        x, y = box.x0 * right, box.y0 * bottom
        pen.rectangle((x, y, box.x1 * right, box.y1 * bottom), None, COLOURS[box.label], 2)
        place = x + 3, y - 15 if y >= 15 else y + 2
        pen.text(place, box.label, COLOURS[box.label], font, stroke_width=1, stroke_fill=_PAPER)
    when = f" at {picture.frame.time_ms / 1000:.0f} s" if picture.frame else ""
    lines = f"{picture.site[-26:]}, {picture.split}", f"{picture.path.name}{when}"[-32:]
    for at, line in enumerate(lines):
        # The built-in font has Latin letters only.
        text = "".join(c if " " <= c <= "~" else "?" for c in line)
        pen.text((0, _CELL[1] + 1 + 14 * at), text, COLOURS["neutral"], font)
    return cell
