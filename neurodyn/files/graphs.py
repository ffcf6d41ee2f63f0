"""The formats of graph programs: NetworkX, Gephi, Cytoscape, Pajek and the Max-Cut libraries."""

import ast
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_lists import Edge, edge_list, sheet_of_edges
from neurodyn.core.tables.labelled import Labelled
from neurodyn.core.tables.layout import Layout, refuse_keys
from neurodyn.core.tables.sheet import Sheet
from neurodyn.core.tables.weights import from_graph
from neurodyn.files.cells import MOST_TEXT, Cells, lines_and_comments, rows_named
from neurodyn.files.text import read_text, require_file

GRAPH_SUFFIXES = (".graphml", ".gexf", ".gml")
MOST_NODES = 10_000_000  # that a file may announce

Lines = list[tuple[int, str]]
Parsed = tuple[list[Edge], list[int], list[str]]  # edges, their lines, and the nodes if listed

_NODE = r"(\([^()]*\)|\S+)"  # NetworkX writes the nodes of a grid as (0, 1)
_WITH_ATTRIBUTES = re.compile(rf"\s*{_NODE}[\s,;]+{_NODE}[\s,;]+(\{{.*\}})\s*")
_OF_TABLES = ("sheet", "variable", "delimiter", "header")


def read_graph(path: Path, layout: Layout) -> Labelled:
    """GraphML, GEXF or GML. Nodes go by their labels, if those tell them apart."""
    import networkx

    refuse_keys(layout, (*_OF_TABLES, "rows"), f"a {path.suffix} file")
    require_file(path, MOST_TEXT)
    suffix = path.suffix.lower()
    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix == ".gml":  # which NetworkX refuses if an edge is repeated unannounced
                text = read_text(path, MOST_TEXT)
                text = re.sub(
                    r"\bgraph\s*\[(?!.*\bmultigraph)",
                    "graph [ multigraph 1 ",
                    text,
                    count=1,
                    flags=re.DOTALL,
                )
                graph = networkx.parse_gml(text, label=None)
            elif suffix == ".gexf":  # Gephi's 1.3 has a namespace that NetworkX does not know
                content = re.sub(
                    rb"(www\.)?gexf\.net/1\.3", b"www.gexf.net/1.2draft", path.read_bytes()
                )
                graph = networkx.read_gexf(io.BytesIO(content))
            else:
                graph = networkx.read_graphml(path)
    except InputError:
        raise
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(
            "", f"{path} cannot be read as {suffix[1:]} ({error}); export its edges as CSV."
        ) from None
    for key in ("label", "name"):
        labels = networkx.get_node_attributes(graph, key)
        if len(set(map(str, labels.values())) - {""}) == len(graph):
            graph = networkx.relabel_nodes(graph, {k: str(label) for k, label in labels.items()})
            break
    for _, _, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
    return from_graph(graph, layout, str(path))


def _networkx_edges(path: Path, lines: Lines) -> Parsed:
    edges: list[Edge] = []
    parsed: dict[str, dict[str, object]] = {}
    for number, line in lines:
        try:
            if not (match := _WITH_ATTRIBUTES.fullmatch(line)):
                raise ValueError
            if match[3] not in parsed:
                plain = re.sub(r"\bnp\.\w+\(([^()]*)\)", r"\1", match[3])  # as np.float64(0.5)
                parsed[match[3]] = dict(ast.literal_eval(plain))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise InputError(
                "", f"{path}, row {number} is not an edge like a b {{'weight': 1.5}}; correct it."
            ) from None
        edges.append((match[1], match[2], parsed[match[3]]))
    return edges, [number for number, _ in lines], []


def _neighbours(path: Path, lines: Lines) -> Parsed:
    """SIF, whose lines are a node, a relation and its targets; or the same with no relation."""
    has_relation = path.suffix.lower() == ".sif"
    separator = "\t" if has_relation and any("\t" in line for _, line in lines) else None
    edges: list[Edge] = []
    numbers, nodes = [], []
    for number, line in lines:
        node, *targets = (cell.strip() for cell in line.split(separator) if cell.strip())
        if has_relation and len(targets) == 1:
            raise InputError("", f"{path}, row {number} has a relation but no target; add it.")
        attributes = {"interaction": targets.pop(0)} if has_relation and targets else {}
        edges += [(node, target, attributes) for target in targets]
        numbers += [number] * len(targets)
        nodes += [node, *targets]
    return edges, numbers, list(dict.fromkeys(nodes))


def _pajek(path: Path, lines: Lines) -> Parsed:
    """NetworkX's reader loses the direction when a file has both arcs and edges."""
    names: dict[str, str] = {}
    edges: list[Edge] = []
    numbers, section = [], ""
    for number, line in lines:
        first, *rest = (word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line))
        if first.startswith("*"):
            section = first.lower()
            if section == "*vertices" and rest and re.fullmatch(r"[0-9]{1,6}", rest[0]):
                names = {str(k): str(k) for k in range(1, int(rest[0]) + 1)}
        elif section == "*vertices" and first in names:
            names[first] = rest[0] if rest else first
        elif section in ("*arcs", "*edges") and rest and first in names and rest[0] in names:
            kind = "directed" if section == "*arcs" else "undirected"
            edges.append((names[first], names[rest[0]], {"weight": [*rest, 1][1], "type": kind}))
            numbers.append(number)
        else:
            raise InputError(
                "", f"{path}, row {number} is no vertex, arc or edge; export the edges as CSV."
            )
    if len(set(names.values())) < len(names):
        raise InputError("", f"{path} gives two vertices the same label; rename one.")
    return edges, numbers, list(names.values())


def text_graph(path: Path, text: str, layout: Layout) -> Labelled | None:
    """The network, if the text is in one of the graph programs' own formats."""
    first = re.search(r"(?m)^[ \t]*[^#%\s].*", text)
    parse: Callable[[Path, Lines], Parsed]
    if path.suffix.lower() in (".sif", ".adjlist"):
        parse = _neighbours
    elif first and re.match(r"(?i)\s*\*(vertices|network)\b", first[0]):
        parse = _pajek
    elif first and first[0].rstrip().endswith("}") and _WITH_ATTRIBUTES.fullmatch(first[0]):
        parse = _networkx_edges
    else:
        return None
    refuse_keys(layout, _OF_TABLES, f"the format of {path.name}")
    lines, cells = lines_and_comments(str(path), text, layout)
    edges, numbers, nodes = parse(path, [(n, line) for n, line in lines if line.strip()])
    if not edges and not nodes:
        raise InputError("", f"{path} holds no edges; add them.")
    comments = [f"{rows_named(list(cells.comments))} (comments)"] if cells.comments else []
    sheet = replace(
        sheet_of_edges(str(path), edges, numbers),
        left_out=(*comments, *cells.left_out),
        remarks="\n".join(cells.comments.values()),
    )
    usual = Layout(source=0, target=1, case_sensitive=True)
    if parse is _neighbours:
        usual["repeats"] = "once"
    return edge_list(sheet.selected(layout), usual | layout, nodes)


def counted_edges(cells: Cells, layout: Layout) -> Labelled | None:
    """The format of Max-Cut libraries: the numbers of nodes and edges, then an edge a line."""
    rows = cells.rows
    if len(rows) < 2 or [len(row) for _, row in rows[:2]] != [2, 3] or "header" in layout:
        return None
    if cells.delimiter not in " \t" or not re.fullmatch(
        r"[1-9][0-9]{0,17} [0-9]{1,18}", " ".join(rows[0][1])
    ):
        return None
    (nodes, count), rows = map(int, rows[0][1]), rows[1:]
    names = [str(k + 1) for k in range(nodes if nodes <= MOST_NODES else 0)]
    known = set(names)
    if len(rows) != count or not all(len(r) == 3 and known.issuperset(r[:2]) for _, r in rows):
        raise InputError(
            "",
            f"{cells.source} announces {count} edges on nodes 1 to {nodes}, and lists others; "
            "correct it.",
        )
    table = np.array([row for _, row in rows], dtype=object)
    numbers = np.array([n for n, _ in rows])
    sheet = Sheet(
        cells.source,
        cells=table,
        header=None,
        row_numbers=numbers,
        column_numbers=np.arange(1, 4),
        left_out=tuple(cells.left_out),
    )
    usual = Layout(source=0, target=1, weight=2, direction="both", header=False)
    return edge_list(sheet.selected(layout), usual | layout, names)


def with_ends_from_names(sheet: Sheet) -> Sheet | None:
    """Cytoscape's edge table has the ends only inside names such as "A (activates) B"."""
    if not sheet.header or not {"name", "interaction"} <= set(sheet.header):
        return None
    name, relation = (sheet.cells[:, sheet.header.index(key)] for key in ("name", "interaction"))
    ends = [text.split(f" ({kind}) ") for text, kind in zip(name, relation, strict=True)]
    if any(len(pair) != 2 for pair in ends):
        return None
    kept = [k for k, heading in enumerate(sheet.header) if heading not in ("name", "shared name")]
    return replace(
        sheet,
        cells=np.hstack([np.array(ends, dtype=object), sheet.cells[:, kept]]),
        header=["source", "target", *(sheet.header[k] for k in kept)],
        column_numbers=sheet.column_numbers[[sheet.header.index("name")] * 2 + kept],
    )
