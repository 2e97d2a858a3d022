"""Every code block of the manual, and every example at a small size, runs."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from simulated_files import WRITERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}

NEAR_1, NEAR_5 = r"(0\.9[5-9]\d* |1\.0[0-4]\d* )?", r"(4\.9\d*|5|5\.0\d*)"


def law(text):
    """Return a pattern for a law that ends its line; "~" stands for any further digits."""
    return re.escape(text).replace(r"\~", r"[\d.]*") + "$"


def bears_out(line, claim):
    """Whether a line is the claim; of one that starts "about:", to 5%, or a ± to a factor of 2."""
    if not claim.startswith("about: "):
        return line == claim
    found, said = (re.split(r"(\d[\d.]*)", text) for text in (line, claim.removeprefix("about: ")))
    return found[::2] == said[::2] and all(
        1 / slack <= float(ours) / float(theirs) <= slack
        for ours, theirs, lead in zip(found[1::2], said[1::2], said[::2], strict=False)
        for slack in [2 if lead.endswith("± ") else 1.05]
    )


# What each example must print.
EXAMPLES = {
    "fcnn_paper": r"fisher \| \de-1\d \(4.0e-05\)",
    "grid_search": law("u_t = 0.1 Δu + 125.7 u - 206.~ u³ + 101.~ u⁵ - 23.~ u⁷ + 2.~ u⁹"),
    "known_equation": r"error of \de-1\d",
    "noisy_movie": rf"learned: u_t = 0.0(19|2)\d* Δu \+ {NEAR_1}u - {NEAR_1}u³$",
    "pinn_comparison": r"FCNN: error \S+e-1\d.*PINN: error [1-7]\.\de-01",
    "two_species": law("u_t = 0.16 Δu + 0.035 - 0.035 u - u v²\nv_t = 0.08 Δv - 0.095 v + u v²"),
    "outside_data": r"allen_cahn_1d \([^\n]*periodic\): u_t = (0.00010?\d*|9.9\d*e-05) Δu"
    rf" \+ {NEAR_5} u - {NEAR_5} u³$",
    "real_experiments": r"^D +0\.(08[4-9]|09|10[01])(?=.*^K +0\.001[5-9]).*^r +0\.0[45]",
    "simulated_files": r"frap_times.txt\nWrote wound.nc$",
    "mnist_pair": r"4 v 9: [89]\d",
    "psbc_paper": r"0 v 1.*vote of the published weights 9\d",
    "psbc_study": r"'n_partitions': 49",
    "psbc_tables": r"weights \| max_shift",
    "ten_classes": r"seed 0: [789]\d",
}
NEED_DATA = {
    "outside_data",
    "real_experiments",
    "mnist_pair",
    "psbc_paper",
    "psbc_study",
    "psbc_tables",
    "ten_classes",
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_code_blocks_run_and_print_what_they_say(page, capsys, tmp_path):
    if write := WRITERS.get(Path(page).stem):  # a case study reads files
        write(tmp_path, np.random.default_rng(0))
    namespace = {}
    for block in CODE[page]:
        exec(block, namespace)
        printed = capsys.readouterr().out
        for claim in re.findall(r"^print\(.*\)  # (.*)$", block, re.M):
            assert any(bears_out(line, claim) for line in printed.splitlines()), (claim, printed)


def test_a_rough_claim_can_fail():
    claim = "about: D = 2.5 ± 0.1 µm²/s"
    assert bears_out("D = 2.46 ± 0.08 µm²/s", claim)
    for line in ("D = 2.7 ± 0.1 µm²/s", "D = 2.5 ± 0.3 µm²/s", "D = 2.5 ± 0.1 µm²/h"):
        assert not bears_out(line, claim)


def test_no_example_is_left_out():
    scripts = {path.stem for path in ROOT.glob("examples/*.py")}
    assert scripts - {"_cli", "systems", "start"} == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name, request, monkeypatch, capsys):
    if name in NEED_DATA:
        request.getfixturevalue("data_folder")
    monkeypatch.setattr(sys, "argv", [name, "--small"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(EXAMPLES[name], capsys.readouterr().out, re.S | re.M)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("grid_search", "u_t = 0.1 Δu + 125.7 u - 206.7 u³ + 101.7 u⁵ - 23.26 u⁷ + 2.54 u⁹"),
        ("noisy_movie", "learned: u_t = 0.01977 Δu + 0.995 u - u³"),
        ("two_species", "u_t = 0.16 Δu + 0.035 - 0.035 u - u v²\nv_t = 0.08 Δv - 0.095 v + u v²"),
        ("outside_data", "allen_cahn_1d (0.9 s, periodic): u_t = 0.000101 Δu + 5 u - 5 u³"),
    ],
)
def test_patterns_reject_a_false_term(name, line):
    assert re.search(EXAMPLES[name], f"{line}\n", re.S | re.M)
    assert not re.search(EXAMPLES[name], f"{line} + 0.01 u⁴\n", re.S | re.M)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_print_their_help(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert "a quick run at a small size" in capsys.readouterr().out


def test_the_demonstration(tmp_path, capsys):
    runpy.run_module("skrd", run_name="__main__")
    assert "u_t = Δu + 6944 u - 6944 u³\n" in capsys.readouterr().out
    assert (tmp_path / "star.png").stat().st_size > 10_000
