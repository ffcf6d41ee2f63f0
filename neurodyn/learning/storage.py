"""Trained networks as JSON files. Loading one runs no code."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Document
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.files.drafts import write_whole
from neurodyn.files.text import read_text
from neurodyn.learning.coding import Coding
from neurodyn.learning.nets import Layered, Net, Radial, net_of

FORMAT = 1
MOST_BYTES = 500_000_000
_KINDS: dict[str, type[Net]] = {"layered": Layered, "radial": Radial}


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a trained network, with every digit, so that it loads to identical predictions."""
    net = net_of(model)
    kind = next(name for name, cls in _KINDS.items() if isinstance(net, cls))
    document = {
        "format": FORMAT,
        "kind": kind,
        **vars(net),
        "coding": net.coding and vars(net.coding),
    }
    text = json.dumps(document, default=lambda value: value.tolist(), allow_nan=False)
    write_whole(path, text + "\n")


def _built(document: Document) -> Net:
    if checks.count("format", document.pop("format")) > FORMAT:
        raise InputError(
            "format", f"is newer than {FORMAT}, which this version reads; upgrade neurodyn."
        )
    cls = _KINDS[checks.choice("kind", document.pop("kind"), _KINDS)]
    checks.keywords(cls, document)
    if coding := document.get("coding"):
        document["coding"] = Coding(
            np.array(coding["classes"]),
            bool(coding["distributed"]),
            checks.number("low", coding["low"]),
        )
    net = cls(**document)
    width = net.outputs(np.zeros(net.n_inputs)).shape[1]
    if net.coding and (
        net.coding.classes.ndim != 1
        or not 2 <= len(net.coding.classes) <= 2**16
        or len(net.coding.classes)
        != (min(len(net.coding.classes), 2**width) if net.coding.distributed else width)
        or net.coding.words.shape[1] != width
    ):
        raise InputError("coding", f"does not fit the {width} outputs.")
    shapes = {
        "input_range": (net.n_inputs, 2),
        "output_range": (width, 2),
        "window": (net.n_inputs,),
    }
    arrays: Document = {
        k: checks.array(k, document[k]).reshape(s)
        for k, s in shapes.items()
        if document.get(k) is not None
    }
    names = net.input_names and checks.names("input_names", net.input_names, net.n_inputs)
    return net.replace(**arrays, input_names=names)


def load(path: str | PathLike[str]) -> Net:
    """A saved network. It predicts, and `feedback`, `lagged` and `hardware` take it."""
    text = read_text(Path(path), MOST_BYTES)
    try:
        return _built(dict(json.loads(text)))
    except InputError as error:
        raise InputError("", f"{path}: {error}") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            "", f"{path} is not a network saved by neurodyn ({error!r}); save it again."
        ) from None
