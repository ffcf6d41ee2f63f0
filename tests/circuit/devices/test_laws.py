"""Each device over its regions, and random circuits of them, against ngspice."""

import numpy as np
import pytest

import neurodyn as nd

DIODES = [
    "",
    "IS=2.5n N=1.75 RS=0.6 CJO=40p M=0.4 TT=200n",
    "IS=30u N=1.1 RS=0.05 CJO=200p VJ=0.35 EG=0.69 XTI=2",
    "IS=1f BV=3.3 IBV=5m RS=4 CJO=100p FC=0.3 TRS1=2m",
    "IS=0.1p IKF=1m BV=4 NBV=3 TT=100n",
]
BIPOLARS = [
    "",
    "IS=1e-14 BF=150 BR=4 VAF=60 VAR=12 IKF=3m IKR=1m ISE=1e-13 NE=1.6 ISC=1e-12 NF=1.02 NR=1.05",
    "RB=300 RBM=20 IRB=20u RE=3 RC=20 XTB=1.5 TRB1=3m CJE=30p CJC=20p XCJC=0.6 CJS=15p MJS=0.4",
    "RB=200 RBM=50 IKF=5m NKF=0.6 TF=20n XTF=3 VTF=4 ITF=2m TR=300n CJE=10p CJC=5p FC=0.7",
    "TF=30n PTF=35 CJE=10p CJC=5p VJE=0.9 MJC=0.5",
]
JFETS = [
    "",
    "VTO=-1.5 BETA=2m LAMBDA=0.02 RD=10 RS=15 CGS=50p CGD=30p IS=1p BETATCE=-0.5 VTOTC=-2m",
]
MOSFETS = [
    "VTO={s}0.7 KP=50u",
    "VTO={s}0.7 KP=50u GAMMA=0.5 PHI=0.7 LAMBDA=0.03 RD=40 RS=60 LD=0.3u CGSO=1u CGDO=0.5u CBD=20p",
    "TOX=2n UO=10 NSUB=3e17 NSS=1e11 CJ=0.1 CJSW=1u MJSW=0.3 JS=1e-3 RSH=30 CGBO=1u",
]
WARMTH = pytest.mark.parametrize("warmth", ["", ".options temp=85 tnom=20"])


@WARMTH
@pytest.mark.parametrize("model", DIODES)
def test_a_diode(gap, model, warmth):
    cards = f"V1 a 0 SIN(0 6 100k)\nR1 a b 1k\nD1 b 0 d 1.5\nR2 a c 10k\nD2 0 c d m=2\n.model d D({model})"
    assert gap(f"{cards}\n{warmth}", 20e-6) < 1e-4


@pytest.mark.parametrize("double", ["2", "m=2"])
def test_a_diode_of_twice_the_area_is_two_diodes(double):
    """Under reverse bias ngspice 39 counts the area twice, so it cannot judge this."""
    cards = f"V1 a 0 SIN(0 2 1k)\nR1 a b 10k\nD1 b 0 d {double}\nR2 a c 10k\nD2 c 0 d\nD3 c 0 d"
    run = nd.simulate(nd.Circuit(f"t\n{cards}\n.model d D(IS=10u RS=50 CJO=1n)\n.tran 1u 1m"))
    assert run["b"] == pytest.approx(run["c"], abs=1e-6)
    assert run["b"].min() == pytest.approx(-1.8, abs=0.01)


@WARMTH
@pytest.mark.parametrize("kind", ["NPN", "PNP"])
@pytest.mark.parametrize("model", BIPOLARS)
def test_a_bipolar_transistor(gap, model, kind, warmth):
    """It is cut off, active, saturated and reversed in turn."""
    steps = 150_000 if "PTF" in model else 20_000  # which ngspice takes only to first order
    cards = (
        "V1 a 0 SIN(0 3 130k)\nV2 p 0 SIN(0 5 50k)\nR1 a b 10k\nR2 p c 1k\nR3 e 0 100\nQ1 c b e q"
    )
    assert gap(f"{cards}\n.model q {kind}({model})\n{warmth}", 30e-6, steps) < 1e-4


@WARMTH
@pytest.mark.parametrize("kind", ["NJF", "PJF"])
@pytest.mark.parametrize("model", JFETS)
def test_a_jfet(gap, model, kind, warmth):
    cards = (
        "V1 a 0 SIN(0 3 130k)\nV2 p 0 SIN(0 5 50k)\nR1 a g 10k\nR2 p d 3k\nR3 s 0 300\nJ1 d g s j 2"
    )
    assert gap(f"{cards}\n.model j {kind}({model})\n{warmth}", 30e-6) < 1e-4


@WARMTH
@pytest.mark.parametrize(("kind", "sign"), [("NMOS", "+"), ("PMOS", "-")])
@pytest.mark.parametrize("model", MOSFETS)
def test_a_mosfet(gap, model, kind, sign, warmth):
    cards = (
        "V1 a 0 SIN(0 4 130k)\nV2 p 0 SIN(0 5 50k)\nR1 a g 10k\nR2 p d 5k\nR3 s 0 1k\nR4 b 0 20k"
    )
    device = "M1 d g s b m W=100u L=10u AD=100p AS=100p PD=20u PS=20u"
    assert (
        gap(f"{cards}\n{device}\n.model m {kind}({model.format(s=sign)})\n{warmth}", 30e-6) < 1e-4
    )


@pytest.mark.parametrize(
    "cards",
    [
        "L1 a b 1m\nR1 b 0 30\nC1 b 0 1u",
        "L1 a b 1m\nL2 b c 3m\nR1 c 0 30",
        "G1 0 b a 0 1m\nR1 b c 100\nL1 c 0 10m",
        "E1 b 0 a 0 2\nC1 b c 1u\nC2 c 0 2u\nR1 c 0 1k\nD1 c 0 d\n.model d D",
        "Vs a b 0\nC1 b 0 100n\nR1 b 0 1k\nF1 0 c Vs 2\nR2 c 0 1k\nH1 d 0 Vs 300",
        "R1 a b 1k\nC1 b 0 100n\nE1 c 0 POLY(2) a 0 b 0 1 2 3 0.4 0.5 0.6 0.07 0.08 0.09",
        "R1 a b 1k\nC1 b 0 100n\nB1 b 0 I=1m*V(b)*V(b)*V(b)\nB2 c 0 V=sqrt(1+V(b)*V(b))/(2+cos(V(a)))",
        "R1 a b 1k\nB1 b 0 I=1p*exp(V(b)/30m)\nB2 c 0 V=V(a)*sin(9000*time)+pwl(V(a),-1,0,0,1,1,0.5)",
        "B1 b 0 V=(V(a)>0.5 && V(a)<1.5) ? V(a) : -1\nR1 b c 1k\nC1 c 0 100n\nR2 b 0 1k",
        "V2 p 0 PWL(0 0 0.1m 1 0.3m -1 0.4m 0) r=0 td=0.05m\nR1 p b 1k\nC1 b 0 100n",
        "D1 a p d\nD2 0 p d\nD3 n a d\nD4 n 0 d\nC1 p n 10u\nR1 p n 1k\n.model d D(IS=1n RS=1 CJO=20p)",
    ],
)
def test_the_other_parts(gap, cards):
    assert gap(f"V1 a 0 SIN(0 2 1k)\n{cards}", 2e-3, 100_000) < 1e-4


@pytest.mark.parametrize("model", ["VT=0.5 RON=100", "VT=0.2 VH=0.8 RON=100 ROFF=1meg"])
def test_a_switch(gap, model):
    cards = "V1 a 0 SIN(0 2 1k)\nV2 p 0 3\nS1 p b a 0 s\nR1 b c 1k\nC1 c 0 1u\nR2 c 0 2k"
    assert gap(f"{cards}\n.model s SW({model})", 2e-3, 100_000) < 1e-4


@pytest.mark.parametrize("uic", [False, True])
def test_a_start(gap, uic):
    cards = "V1 p 0 5\nR1 p c 1k\nR2 p b 100k\nQ1 c b 0 q\nC1 b c 100p IC=-1\nL1 c o 1m IC=1m\nR3 o 0 5k"
    assert (
        gap(f"{cards}\n.model q NPN(CJE=20p CJC=10p)\n.ic V(b)=0.3 V(c)=2", 20e-6, uic=uic) < 1e-4
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits(gap, seed):
    rng, nodes = np.random.default_rng(seed), ["n1", "n2", "n3", "n4", "n5"]
    cards = ["V1 a 0 SIN(0 3 20k)", "V2 p 0 5", ".model d D(IS=1n RS=5 CJO=20p)"]
    cards += [
        ".model q NPN(BF=80 VAF=50 RB=100 CJE=20p CJC=10p TF=1n)",
        ".model m NMOS(VTO=1 KP=1m)",
    ]
    cards.append(".model j PJF(BETA=0.5m CGS=20p CGD=10p)")
    for k, node in enumerate(nodes):
        cards.append(f"Ra{k} {node} {rng.choice(['a', 'p'])} {rng.uniform(2, 20):.3g}k")
        cards.append(f"Rb{k} {node} {rng.choice(['0', *nodes[:k]])} {rng.uniform(2, 20):.3g}k")
        cards.append(f"C{k} {node} 0 {rng.uniform(0.1, 1):.3g}n")
    for k in range(6):
        a, b, c = rng.choice(["0", *nodes], 3, replace=False)
        kinds = [
            f"D{k} {a} {b} d",
            f"Q{k} {a} {b} {c} q",
            f"M{k} {a} {b} {c} 0 m",
            f"J{k} {a} {b} {c} j",
        ]
        cards.append(rng.choice([*kinds, f"L{k} {a} l{k} 10m\nRl{k} l{k} {b} 1k"]))
    assert gap("\n".join(cards), 100e-6) < 1e-4
