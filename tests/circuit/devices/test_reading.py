"""The cards that devices bring, and what is refused."""

import numpy as np
import pytest

import neurodyn as nd

VOLTS = 1.38064852e-23 * 300.15 / 1.6021766208e-19


def at_rest(cards, **parts):
    return nd.operating_point(nd.Circuit(f"title\n{cards}\n", parts)).voltages


@pytest.mark.parametrize(
    "cards",
    [
        "D1 a 0 d\n.model d D(IS=2n)",
        "D1 a 0 d 2\n.model d D IS=1n",
        "D1 a 0 d area=0.5 m=4 off\n.MODEL D d (is = 1n, kf=1e-16 mfg=Any Iave=1)",
        "D1 a 0 e\n.model d D(IS=1n N=1)\n.model e AKO:d D(IS=2n)",
        "X1 a s k=2\n.subckt s p k=1\nD1 p 0 d\n.model d D(IS={k*(1n)})\n.ends",
        "Q1 a a 0 q\n.model q NPN(IS=1n BF=1)",
        "Q1 a a 0 0 q 2\n.model q NPN(IS=0.5n BF=1)\n\x1a",
        ".func shockley(v,i) {i*(exp(v/vt)-1)}\n.param vt="
        + f"{VOLTS}\nB1 a 0 I=shockley(V(a),2n)",
    ],
)
def test_ways_of_writing_a_junction(cards):
    assert at_rest(f"I1 0 a 1m\n{cards}")["a"] == pytest.approx(
        VOLTS * np.log1p(1e-3 / 2e-9), rel=1e-8
    )


def test_parts_changes_a_device_or_its_model():
    cards = "I1 0 a 1m\nD1 a b d\nD2 b 0 d\n.model d D"
    drop = VOLTS * np.log(1e11)
    assert at_rest(cards, **{"D1.N": 2})["a"] == pytest.approx(3 * drop)
    assert at_rest(cards, **{"d.N": 2})["a"] == pytest.approx(4 * drop)
    assert at_rest(cards, **{"D2.RS": 100})["b"] == pytest.approx(drop + 0.1)


def test_an_area_is_that_many_in_parallel():
    cards = "V1 p 0 5\nR1 p c 10k\nR2 p b 10k\n.model q NPN(RB=100 IKF=10m RC=5)\n"
    three = "".join(f"Q{k} c b 0 q\n" for k in range(3))
    assert at_rest(cards + "Q1 c b 0 q 3") == pytest.approx(at_rest(cards + three), rel=1e-7)


@pytest.mark.parametrize(
    ("law", "value"),
    [
        ("E1 b 0 TABLE {V(a)} = (0,0) (1,2) (3,3)", 2.25),
        ("E1 b 0 TABLE {V(a)*4} (0 0) (1 2)", 2),
        ("E1 b 0 a 0 table=(0,0, 1,2, 3,3)", 2.25),
        ("E1 b 0 POLY(1) (a,0) 3", 4.5),
        ("B1 b 0 V=if(V(a)>=1 & !(V(a)>2), 7, 8)", 7),
        ("B1 b 0 V=V(a)==2 || V(a)<1 ? 7 : 8", 8),
        ("B1 b 0 V=pwr(-V(a),2)+temp", 24.75),
        ("V2 p 0 4\nS1 p b a 0 s\nR1 b 0 1k\n.model s VSWITCH(RON=10 ROFF=100k VON=2 VOFF=1)", 2),
        ("R1 a b hot 1k\nR2 b 0 1k\n.model hot RES(TC1=0.01)\n.temp 127", 0.5),
    ],
)
def test_laws(law, value):
    assert at_rest(f"V1 a 0 1.5\n{law}")["b"] == pytest.approx(value)


def test_a_section_of_a_library(tmp_path):
    sections = (
        f".lib {name}\n.param r={r}\n.lib corners.lib common\n.endl"
        for name, r in (("tt", 1), ("ff", 3))
    )
    (tmp_path / "corners.lib").write_text(
        "\n".join([*sections, ".lib common\nR1 a 0 {r}\n.endl common"])
    )
    (tmp_path / "a.cir").write_text("title\n.lib 'corners.lib' FF\nI1 0 a 1\n")
    assert nd.operating_point(nd.Circuit(tmp_path / "a.cir")).voltages["a"] == pytest.approx(3)
    (tmp_path / "a.cir").write_text("title\n.lib corners.lib ss\nI1 0 a 1\n")
    with pytest.raises(nd.InputError, match="section ss"):
        nd.Circuit(tmp_path / "a.cir")


@pytest.mark.parametrize(("repeat", "last"), [("FOREVER", 0.5), ("FOR 2", 0)])
def test_a_repeated_wave(repeat, last):
    circuit = nd.Circuit(f"t\nV1 a 0 PWL REPEAT {repeat} (0 0 1m 1 2m 0) ENDREPEAT\nR1 a 0 1")
    assert nd.simulate(circuit, times=[2.5e-3, 8.5e-3])["a"] == pytest.approx([0.5, last])


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ("M1 a a 0 0 m\n.model m NMOS(LEVEL=3)", "line 4: .* m is a MOSFET of level 3"),
        ("D1 a 0 d\n.model d D(Vfwd=0.3)", "line 4: .*VFWD, which is not implemented"),
        ("Q1 a a 0 q\n.model q NPN(RCO=3)", "RCO, which is not implemented"),
        ("Q1 a a 0 q\n.model q NPN(BF=-3)", "bf = -3 must be above 0"),
        ("Q1 a a 0 q\n.model q D", "line 3: Q1 .*type D"),
        ("Q1 a a 0 nothing", "line 3: Q1 .*nothing, which no .model defines"),
        ("M1 a g 0 0 m\n.model m NMOS", "line 3: M1 is on g, with no path"),
        ("D1 a 0 d pj=3\n.model d D", "option pj= is not supported"),
        ("F1 0 b Vx 2\nR1 b 0 1", r"line 3: F1 reads i\(vx\)"),
        ("B1 b 0 V=V(a) ? 1 : 0", "compare it"),
        ("E1 b 0 TABLE {V(a)} (0,0) (0,1)", "each input must be above the last"),
        ("B1 b 0 V=f(1)\n.func f(x) {f(x)}", "nests too deep"),
        ("E1 b 0 LAPLACE {V(a)} {1/(1+s)}", "LAPLACE"),
        ("A1 a b gain", "XSPICE"),
    ],
)
def test_refusals(cards, message):
    with pytest.raises(nd.InputError, match=message):
        nd.Circuit(f"title\nV1 a 0 1\n{cards}\n")


MEASURES = {
    "FIND V(a) AT=0.1m": 2 * np.sin(0.2 * np.pi),
    "FIND par('V(a)*V(a)') WHEN V(a)=1 FALL=1": 1,
    "DERIV V(a) AT=0.5m": -4e3 * np.pi,
    "WHEN V(a)=1 RISE=2": 1e-3 * (1 + 1 / 12),
    "WHEN V(a)=1 CROSS=LAST": 1e-3 * (2 + 5 / 12),
    "WHEN V(a)=1 TD=0.2m": 5e-3 / 12,
    "TRIG V(a) VAL=1 RISE=1 TARG V(a) VAL=-1 FALL=1": 0.5e-3,
    "TRIG AT=0.1m TARG V(a)=0 FALL=1": 0.4e-3,
    "MAX V(a)": 2,
    "MIN V(a) FROM=0.1m TO=0.4m": 2 * np.sin(0.2 * np.pi),
    "PP V(a,b)": 2,
    "AVG V(a) TO=0.5m": 4 / np.pi,
    "RMS I(V1)": 2**0.5 / 2e3,
    "INTEG V(a) FROM=0.5m TO=1m": -2e-3 / np.pi,
    "MAX_AT V(a) TO=1m": 0.25e-3,
    "WHEN V(a)=3": np.nan,
}


@pytest.mark.parametrize("form", MEASURES)
def test_measurements(form):
    cards = f"V1 a 0 SIN(0 2 1k)\nR1 a b 1k\nR2 b 0 1k\n.meas tran m {form}\n.meas tran twice PARAM='2*m'"
    found = nd.simulate(nd.Circuit(f"t\n{cards}\n.tran 1u 3m")).measurements
    wanted = {"m": MEASURES[form], "twice": 2 * MEASURES[form]}
    assert found == pytest.approx(wanted, rel=1e-4, nan_ok=True)


def test_a_measurement_that_cannot_be_read_is_named():
    run = nd.simulate(
        nd.Circuit("t\nV1 a 0 1\nR1 a 0 1\n.meas tran m MAX V(q)\n.meas ac g MAX vdb(a)")
    )
    assert "line 4 is left out, as it reads q" in str(run)
    assert "line 5 is left out" in str(run)
