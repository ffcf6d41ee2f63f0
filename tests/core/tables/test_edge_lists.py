"""Edge lists as people and graph programs write them, against the graphs that they were made from."""

import random

import networkx
import numpy as np
import pandas
import pytest
from scipy import sparse

import neurodyn as nd


def edges_of(weights):
    net = nd.Automaton(weights)
    matrix = sparse.csr_array(net.weights).toarray()
    return {net.names[j] + net.names[i]: matrix[i, j] for i, j in np.argwhere(matrix)}


@pytest.fixture
def read(tmp_path):
    def read(text, name="e.csv", **keys):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return nd.read_weights(tmp_path / name, **keys)

    return read


SIGNED = {"AB": 1, "BC": -1, "CA": -1}
WEIGHTED = {"AB": 2, "BC": -0.5, "CA": -3}
ONES = {"AB": 1, "BC": 1, "CA": 1}


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("Gene1,Gene2,Type\nA,B,+\nB,C,-\nC,A,-\nA,B,+\n", SIGNED),
        ("A\tB\tActivation\nB\tC\tRepression\nC\tA\tRepression\n", SIGNED),
        ("A activates B\nB inhibits C\nC inactivates A\n", SIGNED),
        ("A -> B\nB -| C\nC -| A\n", SIGNED),
        ("A 1 B\nB -1 C\nC -1 A\n", SIGNED),
        ("TF,Gene,Mode,PMID\nA,B,up-regulates,7\nB,C,down-regulates,8\nC,A,negative,9\n", SIGNED),
        ("source,target,inhibitory\nA,B,False\nB,C,True\nC,A,True\n", SIGNED),
        ("Regler,Ziel,Wirkung,Id\nA,B,aktiviert,1\nB,C,hemmt,2\nC,A,hemmt,3\n", SIGNED),
        ("post,pre,synapses,pre_type\nB,A,2,exc\nC,B,0.5,inh\nA,C,3,inh\n", WEIGHTED),
        ("id;weight;to;from\n1;2;B;A\n2;-0,5;C;B\n3;-3;A;C\n", WEIGHTED),
        ("bodyId_post,bodyId_pre,J\nB,A,2\nC,B,-0.5\nA,C,-3\n", WEIGHTED),
        ("source,target,sign,weight\nA,B,1,2\nB,C,-1,0.5\nC,A,-1,3\n", WEIGHTED),
        ("Draft,,\n\nsrc,dst,w\n,,mS\nA,B,2\nB,C,-.5\nC,A,-3\nTotal,,-1.5\nSource: us\n", WEIGHTED),
        ("A B {'weight': np.float64(2.0)}\nB C {'weight': -0.5}\nC A {'weight': -3}\n", WEIGHTED),
        (
            "Source,Target,Type,Id,Label,timeset\nA,B,Directed,0,,\nB,C,Directed,1,,\nC,A,Directed,2,,\n",
            ONES,
        ),
        ("TF,Gene\nA,B\nB,C\nC,A\n", ONES),
        ("node1,node2\nnode2,node3\n", {"node1node2": 1, "node2node3": 1}),
        ("0,1,2\nA,B,2\nB,C,-0.5\nC,A,-3\n", WEIGHTED),
        (",0,1\n0,A,B\n1,B,C\n2,C,A\n", ONES),
        ("0,A,B\n1,B,C\n2,C,A\n", ONES),
        ("node1,node2,weight\n5,7,1\n7,9,2\n9,5,3\n", {"57": 1, "79": 2, "95": 3}),
        ("5.00e+00 7 1\n7 9 2\n9 5 3\n9 9 4\n", {"57": 1, "79": 2, "95": 3, "99": 4}),
        ("source,target,weight\na,sum,1\nb,sum,1\nsum,c,1\n", {"asum": 1, "bsum": 1, "sumc": 1}),
        ("# tags\nsource,target\n#a,#b\n#b,c\n", {"#a#b": 1, "#bc": 1}),
        ("A -- B\nB -| C\n", {"AB": 1, "BA": 1, "BC": -1}),
        ("source,target,is_stimulation,is_inhibition\nA,B,1,0\nB,C,0,1\nC,A,0,1\n", SIGNED),
        ("Var1,Var2,Freq\nA,B,5\nB,A,6\n", {"AB": 5, "BA": 6}),
        (
            "gene1,gene3\ngene1,gene2\ngene3,gene4\n",
            {"gene1gene3": 1, "gene1gene2": 1, "gene3gene4": 1},
        ),
        ("x4;x3\nx6;x7\nx7;x8\n", {"x4x3": 1, "x6x7": 1, "x7x8": 1}),
        ("| from | to |\n|---|---|\n| A | B |\n| B | C |\n| C | A |\n", ONES),
        ("Gene1 Gene2 interaction\n7 5 positive\n5 7 negative\n", {"75": 1, "57": -1}),
        (
            "cell 1,cell 3\ncell 3,cell 2\nSource: Us et al. (2019)\n",
            {"cell 1cell 3": 1, "cell 3cell 2": 1},
        ),
        ("A -| B\nB -| A\n", {"AB": -1, "BA": -1}),
        ("Receiver,Sender\nB,A\nC,B\nA,C\n", ONES),
        ("A regulates B\nB regulates C\nC regulates A\n", ONES),
        ("from,to,post_type,year\nA,B,inh,2001\nB,C,exc,2002\nC,A,inh,2002\n", ONES),
        (
            "source,target,type\nA,B,Undirected\nB,A,Undirected\nB,C,Directed\n",
            {"AB": 1, "BA": 1, "BC": 1},
        ),
        ("# Undirected graph\nA B 2\nB B 3\n", {"AB": 2, "BA": 2, "BB": 3}),
        ("2 1\n1 2 -4\n", {"x1x2": -4, "x2x1": -4}),
        ("5 7 1.5\n7 9 2\n9 5 3\n9 9 4\n", {"57": 1.5, "79": 2, "95": 3, "99": 4}),
        ("pre post 1.5\npost pre -1\n", {"prepost": 1.5, "postpre": -1}),
        (
            "SUID,interaction,name\n8,activates,A (activates) B\n9,inhibits,B (inhibits) A\n",
            {"AB": 1, "BA": -1},
        ),
    ],
)
def test_ordinary_lists_are_read_rightly(read, text, edges):
    assert edges_of(read(text)) == edges


@pytest.mark.parametrize(
    ("text", "message", "keys", "edges"),
    [
        ("Source Target Type\nA B 1\nB C 2\nC A 2\n", "signs =", {"signs": {1: 1, 2: -1}}, SIGNED),
        ("from,to,sign\nA,B,1\nB,C,0\nC,A,0\n", "signs =", {"signs": {"0": -1}}, SIGNED),
        ("from,to,type\nA,B,E\nB,C,I\nC,A,I\n", "sign = false", {"sign": False}, ONES),
        ("A B +\nB C -\nC A -\nA C ?\n", "row 4.*signs =", {"signs": {"?": 0}}, SIGNED),
        ("from,to,layer\nA,B,1\nB,C,2\nC,A,3\n", 'weight = "layer"', {"weight": False}, ONES),
        ("A B 2 17\nB C -.5 18\nC A -3 19\n", "weight = 2", {"weight": 2}, WEIGHTED),
        ("i,j,w\nB,A,2\nC,B,-.5\nA,C,-3\n", "source =", {"source": "j", "target": "i"}, WEIGHTED),
        ("B <- A\nC <- B\nA <- C\n", "source = 2", {"source": 2, "target": 0}, ONES),
        ("# not undirected\nA B\nB C\nC A\n", "direction =", {"direction": "forward"}, ONES),
        (
            "row,col,value\n5,7,1\n7,5,2\n",
            "source =",
            {"source": "col", "target": "row"},
            {"75": 1, "57": 2},
        ),
        (
            "0,1,2\n5,7,1\n7,9,2\n9,5,3\n9,9,4\n",
            "header =",
            {"header": True, "weight": 2},
            {"57": 1, "79": 2, "95": 3, "99": 4},
        ),
        (
            "1 2 1\n2 3 -1\n3 1 -1\n",
            "forward",
            {"direction": "forward"},
            {"x1x2": 1, "x2x3": -1, "x3x1": -1},
        ),
        (
            "B,activated by,A\nC,inhibited by,B\nA,inhibited_by,C\n",
            "source = 2",
            {"source": 2, "target": 0},
            SIGNED,
        ),
        (
            "i,j,w\n5,7,1\n7,5,2\n7,7,3\n",
            "source =",
            {"source": "j", "target": "i"},
            {"75": 1, "57": 2, "77": 3},
        ),
        ("node1,node2\n7,5\n5,7\n", "forward", {"direction": "forward"}, {"75": 1, "57": 1}),
        ("Von,Nach\nA,B\nB,C\nC,A\n", "header = true", {"header": True}, ONES),
        ("A,B\nb,C\nC,A\n", "case_sensitive", {"case_sensitive": False}, ONES),
        ("a,A\nA,a\n", "case_sensitive", {"case_sensitive": True}, {"aA": 1, "Aa": 1}),
        (
            "5 7 1.5\n7 9 2.0\n9 5 3.0\n",
            "forward",
            {"direction": "forward"},
            {"57": 1.5, "79": 2, "95": 3},
        ),
        ("from,to,weight,sign\nA,B,2,-\nB,C,-.5,-\nC,A,-3,-\n", "row 2", {"sign": False}, WEIGHTED),
        (
            "# undirected\nA B 1\nB A 2\n",
            "two weights",
            {"direction": "forward"},
            {"AB": 1, "BA": 2},
        ),
        ("A,C,\nA,B,2\nB,C,-.5\nC,A,-3\n", "row 1.* is empty", {"rows": 2}, WEIGHTED),
        ("A,C,strong\nA,B,2\nB,C,-.5\nC,A,-3\n", "row 1.*'strong'", {"rows": 2}, WEIGHTED),
        (
            "pre,post,type\nA,B,S\nB,A,R\nB,C,S\nC,A,S\n",
            "signs =",
            {"where": {"type": "s"}},
            ONES,
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_key_that_settles_it(
    read, text, message, keys, edges
):
    with pytest.raises(nd.InputError, match=message):
        read(text)
    assert edges_of(read(text, **keys)) == edges


@pytest.mark.parametrize("text", ["targets, factors\nP, !Q & P\nQ, P\n", "P,Q or P\nQ,P\n"])
def test_boolean_rules_are_no_edges(read, text):
    with pytest.raises(nd.InputError, match="Boolean rules"):
        read(text)


def test_formats_known_by_their_suffix(read):
    sif = read("A activates B C\nB inhibits A\nlone\nA activates B\n", "n.sif")
    assert (edges_of(sif), sif.index) == ({"AB": 1, "AC": 1, "BA": -1}, ["A", "B", "C", "lone"])
    assert edges_of(read("cell 1\tpd\tcell 2\n", "n.sif")) == {"cell 1cell 2": 1}
    assert edges_of(read("Source Target Type\nA B 1\nB C 2\nC A 2\n", "n.topo")) == SIGNED
    pajek = '*Vertices 3\n1 "A"\n2 "B"\n3 "C"\n*Arcs\n1 2 -2\n*Edges\n2 3\n'
    assert edges_of(read(pajek, "n.net")) == {"AB": -2, "BC": 1, "CB": 1}


def test_the_findings_account_for_every_row_and_column(read):
    text = "Draft\nGene1,Gene2,Type,Note\nA,B,+,x\n# A,C,+,y\nB,C,-,z\n"
    assert read(text).findings == (
        "e.csv gave 2 edges from Gene1 to Gene2 among 3 neurons, signs from Type.",
        "Left out of e.csv: row 1 (titles), row 4 (comments) and the column Note (x, z).",
    )


WRITERS = {
    "g.edgelist": networkx.write_edgelist,
    "g.txt": networkx.write_edgelist,
    "w.edgelist": networkx.write_weighted_edgelist,
    "g.graphml": networkx.write_graphml,
    "g.gexf": networkx.write_gexf,
    "g.gml": networkx.write_gml,
    "g.net": networkx.write_pajek,
    "g.csv": lambda graph, path: networkx.to_pandas_edgelist(graph).to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(12))
def test_what_networkx_writes(tmp_path, name, seed):
    rng, directed = random.Random(seed), seed % 3 > 0
    graph = networkx.gnm_random_graph(rng.randint(3, 9), rng.randint(2, 12), seed, directed)
    graph = networkx.relabel_nodes(graph, (lambda k: f"n{k}") if seed % 2 else (lambda k: k + 2))
    for _, _, attributes in graph.edges(data=True):
        attributes["weight"] = rng.choice([-2, 0.25, 1, 2, 1e-7])
    WRITERS[name](graph, tmp_path / name)
    is_silent = not directed and not name.endswith(("ml", "gexf", "net"))
    found = nd.read_weights(tmp_path / name, **{"direction": "both"} if is_silent else {})
    wanted = {f"{a}{b}": w for a, b, w in graph.to_directed().edges(data="weight")}
    assert edges_of(found) == edges_of(graph) == wanted


def test_graphs_and_frames_keep_their_signs_and_directions():
    frame = pandas.DataFrame({"target": [*"BCA"], "source": [*"ABC"], "sign": [*"+--"]})
    graph = networkx.from_pandas_edgelist(frame, edge_attr=True, create_using=networkx.DiGraph)
    assert edges_of(frame) == edges_of(graph) == SIGNED
    assert edges_of(nd.read_weights(graph, sign=False)) == ONES
    frame["weight"] = [2, -0.5, -3]
    for down, across in ("source", "target"), ("target", "source"):
        pivot = frame.pivot(index=down, columns=across, values="weight").fillna(0)
        assert edges_of(pivot) == WEIGHTED
