"""Patterns as rows of numbers, text drawings or images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import Labelled, by_name, labels_along, names_along
from neurodyn.core.tables.layout import refuse_keys
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.tables.sheet import account
from neurodyn.core.wording import counted
from neurodyn.files.cells import rows_named
from neurodyn.files.tables import NOT_TEXT, file_and_layout, read_table
from neurodyn.files.text import read_text, require_file

MOST_SIZE = 20_000  # neurons
_IMAGES = (".png", ".bmp", ".gif", ".jpg", ".jpeg", ".pbm", ".pgm", ".tif", ".tiff")
_ROW = re.compile(r"[#.?]+")


@dataclass(frozen=True, eq=False)
class Patterns:
    """`values` are as the user gave them. Drawings and images are ±1, with 0 for "?"."""

    values: Array
    names: list[str]
    shape: tuple[int, ...] | None = None  # of each as a picture
    headings: list[str] | None = None  # of the bits, in a table


def _drawn(text: str, source: str, is_file: bool = False) -> Patterns:
    drawings: list[list[str]] = []
    names, label, fresh = [], "", True
    remarks: list[int] = []  # lines of text that name no drawing
    for number, raw in enumerate(text.split("\n"), 1):
        line = "".join(raw.split())
        if not _ROW.fullmatch(line):
            if 2 * len(re.findall("[#.]", line)) > len(line) or (
                line and not fresh and re.search("[#.]", line)
            ):
                raise InputError(
                    "",
                    f"{source}, line {number} holds {checks.shown(line)}; draw with # and . only.",
                )
            label, fresh = raw.strip().rstrip(":") or label, True
            remarks += [number] * bool(line)
            continue
        if fresh:
            drawings.append([])
            remarks = remarks[:-1] if label else remarks
            names.append(label or f"pattern {len(drawings)}")
            label, fresh = "", False
        if drawings[0] and len(line) != len(drawings[0][0]):
            raise InputError(
                "",
                f"{source}, line {number} is {len(line)} wide, not {len(drawings[0][0])}; "
                "even it out.",
            )
        drawings[-1].append(line)
    if not drawings:
        raise InputError("", f"{source} holds no drawing; draw with # and . in rows.")
    for name, rows in zip(names, drawings, strict=True):
        if len(rows) != len(drawings[0]):
            raise InputError(
                "",
                f"{source}: {name} has {len(rows)} rows and {names[0]} has "
                f"{len(drawings[0])}; even them out.",
            )
    values = np.array([[".?#".index(mark) - 1.0 for mark in "".join(rows)] for rows in drawings])
    shape = len(drawings[0]), len(drawings[0][0])
    if is_file:
        what = f"{counted(len(names), 'drawing')} of {shape[0]}x{shape[1]}"
        record_findings(
            *account(source, what, [f"{rows_named(remarks)} (text)"] if remarks else [])
        )
    return Patterns(values, names, shape)


def _image(path: Path) -> Patterns:
    """Dark is on, and so is light or even ink on a clear ground.

    The threshold lies half-way between the darkest and the lightest pixel.
    """
    from PIL import Image, ImageOps

    require_file(path, 50_000_000)
    try:
        with Image.open(path, formats=["PNG", "BMP", "GIF", "JPEG", "PPM", "TIFF"]) as image:
            if image.width * image.height > MOST_SIZE:
                raise ValueError(
                    f"it has {image.width}x{image.height} pixels, and the limit is {MOST_SIZE:,}"
                )
            frames = getattr(image, "n_frames", 1)
            upright = ImageOps.exif_transpose(image)
            opacity = np.ones(upright.size[::-1])
            if upright.has_transparency_data:
                upright = upright.convert("RGBA")
                opacity = np.asarray(upright.getchannel("A")) / 255
            grey = np.asarray(upright.convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            "", f"{path} cannot be used as a pattern: {error}; save a small PNG."
        ) from None
    ink = grey[opacity > opacity.max() / 2]
    if opacity.min() < opacity.max() / 2 and (ink.min() >= 128 or np.ptp(ink) < 64):
        grey = np.zeros_like(grey)
    grey = grey * opacity + 255 * (1 - opacity)
    if frames > 1:
        record_findings(*account(str(path), "its first frame", [counted(frames - 1, "more frame")]))
    threshold = (grey.min() + grey.max()) / 2 if np.ptp(grey) else 128
    return Patterns(np.where(grey < threshold, 1.0, -1.0).reshape(1, -1), [path.stem], grey.shape)


def _joined(key: str, parts: list[Patterns]) -> Patterns:
    for part in parts:
        if part.values.shape[1] != parts[0].values.shape[1] or part.shape != parts[0].shape:
            raise InputError(
                key, f"has {part.names[0]} in another size than {parts[0].names[0]}; resize it."
            )
    names = [name for part in parts for name in part.names]
    names = [
        f"pattern {k}" if name.startswith("pattern ") else name for k, name in enumerate(names, 1)
    ]
    rows = np.vstack([in_order_of(key, part, parts[0].headings) for part in parts])
    return Patterns(rows, names, parts[0].shape, parts[0].headings)


def in_order_of(key: str, patterns: Patterns, headings: list[str] | None) -> Array:
    """The values with their bits as `headings` has them, if both tables name their bits."""
    if headings is None or headings == patterns.headings:
        return patterns.values
    table = Labelled(patterns.values, columns=patterns.headings)
    return np.asarray(by_name(key, table, headings, "columns"))


def _refuse_grids(path: Path, text: str) -> None:
    """Equal blocks of rows, with empty lines between them, may each be one picture."""
    blocks = [re.findall(r"(?m)^[-+\d.,; \t]*\d[,; \t]*$", b) for b in re.split(r"\n\s*\n", text)]
    heights = [len(rows) for rows in blocks if rows]
    if len(heights) > 1 and len(set(heights)) == 1 and heights[0] > 1:
        raise InputError(
            "",
            f"{path} has {len(heights)} blocks of {heights[0]} rows; if each block is a picture, draw "
            "it with # and ., and if each row is a pattern, remove the empty lines.",
        )


def _folder(key: str, path: Path) -> Patterns:
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if not (images := [entry for entry in entries if entry.suffix.lower() in _IMAGES]):
        raise InputError(key, f"names the folder {path}, which holds no image; add some.")
    others = [entry.name for entry in entries if entry.suffix.lower() not in _IMAGES]
    record_findings(*account(str(path), counted(len(images), "image"), others))
    return read_patterns(key, images)


def _random(key: str, table: Mapping[str, object]) -> Array:
    if not {"count", "size"} <= set(table) <= {"count", "size", "seed"}:
        raise InputError(
            key,
            "as a table needs a file, or count and size for random patterns, with a seed or not.",
        )
    shape = [checks.count(f"{key}.{name}", table[name], 1, MOST_SIZE) for name in ("count", "size")]
    seed = checks.count(f"{key}.seed", table.get("seed", 0), 0)
    return np.random.default_rng(seed).choice([-1, 1], shape)


def _of_rows(key: str, value: Values) -> Patterns:
    rows = np.atleast_2d(checks.array(key, value))
    if rows.ndim > 3 or not rows.size:
        raise InputError(
            key, f"must have a row for each pattern, got {checks.describe(rows.shape)}."
        )
    return Patterns(
        rows.reshape(len(rows), -1),
        labels_along(value, "index") or [f"pattern {k + 1}" for k in range(len(rows))],
        rows.shape[1:] if rows.ndim == 3 else None,
        names_along(value, "columns"),
    )


def picture_in(path: Path) -> Patterns | None:
    """An image, or the drawings in a text file; None for any other file."""
    if path.suffix.lower() in _IMAGES:
        return _image(path)
    if path.suffix.lower() in NOT_TEXT:
        return None
    text = read_text(path, 200_000_000)
    has_drawing = re.search(r"(?m)^[ \t]*[#.?][#.? ]*[#.?][ \t]*$", text)
    if has_drawing and not re.search(r"(?m)^[-+\d.,; \t]*\d[,; \t]+[-+]?\d", text):
        return _drawn(text, str(path), is_file=True)
    return None


def _in_file(key: str, file: object) -> Patterns:
    path, layout = file_and_layout(key, file)
    is_folder = len(path.name) < 200 and path.is_dir()
    if is_folder or path.suffix.lower() in _IMAGES:
        refuse_keys(layout, layout, "images")
        return _folder(key, path) if is_folder else _image(path)
    if not layout and path.suffix.lower() not in NOT_TEXT:
        if drawn := picture_in(path):
            return drawn
        _refuse_grids(path, read_text(path, 200_000_000))
    return _of_rows(key, read_table(path, **layout))


def read_patterns(key: str, value: File) -> Patterns:
    """From rows, a drawing, a file or {file, …}, a folder of images, a list of those, or {count, size}."""
    if isinstance(value, Patterns):
        return value
    if isinstance(value, Mapping) and "file" not in value:
        return _of_rows(key, _random(key, value))
    is_list = isinstance(value, list | tuple) and len(value) > 0
    if is_list and all(isinstance(item, str | PathLike | Mapping) for item in value):
        return _joined(key, [read_patterns(key, item) for item in value])
    if isinstance(value, str) and ("\n" in value or _ROW.fullmatch(value)):
        return _drawn(value, key)
    return (
        _in_file(key, value)
        if isinstance(value, str | PathLike | Mapping)
        else _of_rows(key, value)
    )
