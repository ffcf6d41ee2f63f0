"""Patterns as rows of numbers, text drawings or images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.files.binary import BINARY_SUFFIXES
from neurodyn.files.tables import read_table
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


def _drawn(text: str, source: str) -> Patterns:
    drawings: list[list[str]] = []
    names, label, fresh = [], "", True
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
            continue
        if fresh:
            drawings.append([])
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
    return Patterns(values, names, (len(drawings[0]), len(drawings[0][0])))


def _image(path: Path) -> Patterns:
    """Dark is on. The threshold lies half-way between the darkest and the lightest pixel."""
    from PIL import Image, ImageOps

    require_file(path, 50_000_000)
    try:
        with Image.open(path, formats=["PNG", "BMP", "GIF", "JPEG", "PPM", "TIFF"]) as image:
            if image.width * image.height > MOST_SIZE:
                raise ValueError(
                    f"it has {image.width}x{image.height} pixels, and the limit is {MOST_SIZE:,}"
                )
            upright = ImageOps.exif_transpose(image)
            if upright.has_transparency_data:
                upright = Image.alpha_composite(
                    Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")
                )
            grey = np.asarray(upright.convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            "", f"{path} cannot be used as a pattern: {error}; save a small PNG."
        ) from None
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
    return Patterns(np.vstack([part.values for part in parts]), names, parts[0].shape)


def read_patterns(key: str, value: Any) -> Patterns:
    """From rows, a drawing's text, a file, a folder of images, a list of those, or {count, size}."""
    if isinstance(value, Patterns):
        return value
    if isinstance(value, Mapping):
        if not {"count", "size"} <= set(value) <= {"count", "size", "seed"}:
            raise InputError(
                key, "as a table needs count and size, for random patterns, and may have a seed."
            )
        shape = [
            checks.count(f"{key}.{name}", value[name], 1, MOST_SIZE) for name in ("count", "size")
        ]
        value = np.random.default_rng(checks.count(f"{key}.seed", value.get("seed", 0), 0)).choice(
            [-1, 1], shape
        )
    if (
        isinstance(value, list | tuple)
        and value
        and all(isinstance(v, str | PathLike) for v in value)
    ):
        return _joined(key, [read_patterns(key, item) for item in value])
    if isinstance(value, str) and ("\n" in value or _ROW.fullmatch(value)):
        return _drawn(value, key)
    if isinstance(value, str | PathLike):
        path = Path(value)
        if len(path.name) < 200 and path.is_dir():
            if not (images := sorted(p for p in path.iterdir() if p.suffix.lower() in _IMAGES)):
                raise InputError(key, f"names the folder {path}, which holds no image; add some.")
            return read_patterns(key, images)
        if path.suffix.lower() in _IMAGES:
            return _image(path)
        if path.suffix.lower() not in (*BINARY_SUFFIXES, ".xlsx"):
            text = read_text(path, 200_000_000)
            if re.search(r"(?m)^[ \t]*[#.?][#.? ]*[#.?][ \t]*$", text) and not re.search(
                r"(?m)^[-+\d.,; \t]*\d[,; \t]+[-+]?\d", text
            ):
                return _drawn(text, str(path))
        value = read_table(path)
    rows = np.atleast_2d(checks.array(key, value))
    if rows.ndim > 3 or not rows.size:
        raise InputError(
            key, f"must have a row for each pattern, got {checks.describe(rows.shape)}."
        )
    labels = getattr(value, "index", None)
    names = (
        [f"pattern {k + 1}" for k in range(len(rows))]
        if labels is None or callable(labels)
        else list(map(str, labels))
    )
    return Patterns(rows.reshape(len(rows), -1), names, rows.shape[1:] if rows.ndim == 3 else None)
