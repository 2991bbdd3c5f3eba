"""Reports on run folders with known numbers."""

import cProfile
import csv
import dataclasses
import itertools
import pstats
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from ratio_gan.reports import chart, comparisons, gaps, ranking, studentized
from ratio_gan.reports.table import Sheet
from ratio_gan.runs.settings import Settings
from ratio_gan.storage.folder import Outcome, RunFolder, SweepFolder
from ratio_gan.storage.logs import append_row
from tests.browser import chromium

MARKUP = "=<img src=x onerror=alert(1)> | $a_b$ & \\input{x}"


def write_run(name, kids, outcome=None, count=100, has_fit=False, score="kid", **given):
    run = RunFolder(Path("study", name))
    settings = dataclasses.asdict(Settings(data="x", run_dir="x", init_from=MARKUP, **{"steps": 4, **given}))
    levels = {"data": None, "origin": None}
    inputs = {**levels, "classes": None, "parent": None, "features": "f"}
    run.write_config(
        {
            "settings": settings,
            "given": list(given),
            "inputs": inputs,
            "levels": levels,
            "unused": [],
            "changes": [],
            "working_folder": None,
        }
    )
    for step, kid in enumerate(kids, 1):
        scores = {score: kid, "features": "f", "real_count": count, "generated_count": count}
        scores |= {"fid": 1000 * kid} if score == "kid" else {}
        append_row(run.metrics, {"step": step, "ratio_error": 1 - kid, "discriminator_gap": kid, **scores})
    game = {"loss": settings["loss"], "weight": settings["penalty_weight"], "seed": settings["seed"]}
    if has_fit:
        run.write_fit({"game": {**game, "effective": game["weight"]}, "settings": {}})
    run.samples.mkdir()
    Image.new("L", (8, 8)).save(run.samples / "step-000000004.png")
    run.write_outcome(outcome or Outcome(len(kids)))


@pytest.fixture
def study():
    """Seeds differ far more than losses do, so only a paired test finds that MSE is worse."""
    for seed, (shared, own) in enumerate([(0.1, 0.001), (0.2, -0.001), (0.3, 0.001)]):
        for loss, final in {"A1a": shared, "B2": shared + own, "MSE": shared * 1.2}.items():
            write_run(f"{loss}{seed}", [0.9, 0.8, 0.05, final], loss=loss, seed=seed)
    write_run(MARKUP.replace("/", ""), [0.9, 0.01], Outcome(3, diverged=True), loss="B2", penalty_weight=1.0)


def rows(name):
    return list(csv.DictReader(Path(f"study/report/{name}.csv").read_text("utf-8-sig").splitlines()))


def test_tables_hold_the_spread_over_seeds_with_final_and_best_apart(study, cli):
    cli("report --sweep_dir study")
    text = Path("study/report/tables.md").read_text()
    assert "| A1a | 0.1 | 0.1 | 0.20 ± 0.10 | 0.05 ± " in text and "| B2 | 1 | 2 | – | 0.01 |" in text
    assert float(rows("fid")[0]["Final deviation"]) == pytest.approx(100)
    assert {(row["Better"], row["Worse"]) for row in rows("differences")} == {
        (f"{loss}, λ 0.1", "MSE, λ 0.1") for loss in ("A1a", "B2")
    }
    assert float(rows("agreement")[0]["Within an effective weight mean"]) == pytest.approx(-1)
    assert "Runs: 1 finished." in cli("report --run_dir study/A1a0")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"count": 50}, "real_count is 100"),
        ({"seed": 0}, "one run twice"),
    ],
)
def test_unlike_runs_are_refused(study, other, message, cli):
    write_run("other", [0.5] * 4, **{"seed": 9, **other})
    assert message in cli("report --sweep_dir study", status=2) and not Path("study/report").exists()


def test_runs_that_differ_in_any_setting_are_compared_and_the_settings_named(cli):
    for seed, noise in enumerate([1.0, 1.01, 0.98]):
        write_run(f"max{seed}", [0.1 * (seed + 1)] * 4, seed=seed)
        write_run(f"r1{seed}", [0.2 * (seed + 1) * noise] * 4, seed=seed, penalty="r1", width=8)
        write_run(f"other{seed}", [0.001] * 4, seed=seed, penalty="gp", count=50)
    cli("report --sweep_dir study")
    assert [(row["Better"], row["Worse"]) for row in rows("differences")] == [
        ("penalty max, width 24", "penalty r1, width 8")
    ]
    assert [(row["Contender"], row["Verdict"]) for row in rows("ranking")] == [
        ("penalty max, width 24", "leads"),
        ("penalty r1, width 8", "behind"),
    ]
    differing = [tuple(row.values()) for row in rows("differing")]
    assert {("penalty", "r1", ""), ("width", "8", "penalty r1"), ("real_count", "50", "penalty gp")} < {*differing}


def test_each_penalty_stands_at_its_best_rate(cli):
    """At the middle rate `max` is far ahead, and at their best rates the two are level."""
    truth = {"max": (4, 1, 4), "r1": (8, 4, 1), "gp": (3, 6, 9)}
    random = np.random.RandomState(0)
    for (penalty, scores), index, seed in itertools.product(truth.items(), range(3), range(3)):
        given = {"penalty": penalty, "learning_rate": 10.0 ** (index - 4), "seed": seed}
        write_run(f"{penalty}{index}{seed}", [scores[index] * random.lognormal(0, 0.03)] * 4, **given)
    cli("report --sweep_dir study")
    found = {row["Contender"].removeprefix("penalty "): row for row in rows("ranking")}
    assert {found["max"]["Verdict"], found["r1"]["Verdict"]} == {"leads", "cannot tell"}
    assert [found[name]["Best at"] for name in truth] == [
        f"learning_rate {rate}" for rate in ("0.001", "0.01 (highest tried)", "0.0001 (lowest tried)")
    ]
    low, high = map(float, found["gp"]["Behind by"].replace("%", "").split(" to "))
    assert found["gp"]["Verdict"] == "behind" and 150 < low < 200 < high < 250


def test_more_tries_do_not_win_a_ranking():
    """One contender has eight rates and the other one, and all are truly level."""
    studies = np.exp(0.2 * np.random.RandomState(0).randn(400, 9, 3))
    found = [ranking.standings(gaps.Relative(scores), [range(8), [8]], comparisons.LEVEL) for scores in studies]
    assert np.mean([not second.low <= 0 <= second.high for _, second in found]) < 0.05
    naive = [stats.ttest_rel(logs[logs[:8].mean(1).argmin()], logs[8], alternative="less") for logs in np.log(studies)]
    assert np.mean([test.pvalue < 0.05 for test in naive]) > 0.1
    tuned = [next(one for one in pair if one.best < 8) for pair in found]
    assert np.mean([np.log(one.held_out) for one in tuned]) == pytest.approx(0, abs=0.03)
    assert np.mean([np.log(one.score) for one in tuned]) < -0.1


def test_a_ranking_s_interval_holds_where_seeds_differ_far_more_than_contenders():
    random = np.random.RandomState(0)
    studies = np.exp(0.5 * random.randn(400, 1, 3) + 0.05 * random.randn(400, 2, 3)) * [[1], [2]]
    seconds = [ranking.standings(gaps.Relative(scores), [[0], [1]], comparisons.LEVEL)[1] for scores in studies]
    assert np.mean([one.low < 1 < one.high for one in seconds]) == pytest.approx(0.95, abs=0.03)


def test_a_setting_does_not_lead_on_those_of_its_seeds_whose_scores_are_finite(cli):
    for seed, (loss, kid) in itertools.product(range(3), {"A1a": 1, "B2": 2, "MSE": 0.5}.items()):
        final = np.nan if (loss, seed) == ("MSE", 2) else kid + seed / 100
        write_run(f"{loss}{seed}", [1, 1, 1, final], seed=seed, loss=loss)
    cli("report --sweep_dir study")
    verdicts = [(row["Contender"].partition(",")[0], row["Verdict"]) for row in rows("ranking")]
    assert verdicts == [("A1a", "leads"), ("B2", "behind")]
    assert "provisional" not in Path("study/report/tables.md").read_text()


def test_detection_is_compared_by_differences_even_at_zero(cli):
    """By logarithms, noise around 0 would put B2 far behind A1a."""
    found = {"A1a": [0, 0, 0], "B2": [0.01, 0.04, 0.02], "MSE": [0.32, 0.3, 0.34]}
    for loss, seed in itertools.product(found, range(3)):
        write_run(f"{loss}{seed}", [found[loss][seed]] * 4, seed=seed, loss=loss, score="detection")
    cli("report --sweep_dir study")
    _, level, behind = rows("ranking")
    assert (level["Verdict"], behind["Verdict"], float(behind["Detection"])) == (
        "cannot tell",
        "behind",
        pytest.approx(0.32),
    )
    low, high = map(float, behind["Behind by"].split(" to "))
    assert 0.2 < low < 0.32 < high < 0.44
    assert {row["Worse"].partition(",")[0] for row in rows("differences")} == {"MSE"}


def test_an_edge_is_that_of_the_contender_s_own_range(cli):
    for seed, (penalty, weight, kid) in itertools.product(range(2), [("none", 0, 3), ("max", 1, 1), ("max", 10, 2)]):
        write_run(f"{weight}{seed}", [kid + seed / 100] * 4, seed=seed, penalty=penalty, penalty_weight=weight)
    cli("report --sweep_dir study")
    assert [row["Best at"] for row in rows("ranking")] == ["λ 1 (lowest tried)", ""]
    assert "Left out for" not in Path("study/report/tables.md").read_text()


def test_outside_a_sweep_runs_of_two_lengths_are_two_settings(cli):
    for steps in (2, 4):
        write_run(f"{steps}", [0.1] * steps, steps=steps)
    assert "Runs: 2 finished." in cli("report --sweep_dir study")


def test_short_runs_and_other_seeds_take_nothing_from_the_rest(study, cli):
    SweepFolder("study").write_record({"shared": {"--equal": "weight"}})
    for seed in (3, 4):
        write_run(f"late{seed}", [0.5] * 4, loss="C2", seed=seed)
    write_run("short", [0.01] * 2, loss="A1a", seed=5, steps=2)
    assert "1 unfinished" in cli("report --sweep_dir study") and len(rows("differences")) == 2
    assert rows("kid")[0]["Best n"] == "3" and "seeds: C2, λ 0.1;" in Path("study/report/tables.md").read_text()


def test_too_few_runs_are_said_to_be_too_few(cli):
    for name, loss, seed, kid in [("a", "A1a", 0, 0.1), ("b", "A1a", 1, 0.3), ("c", "B2", 0, 0.3), ("d", "B2", 1, 0.1)]:
        write_run(name, [kid] * 4, loss=loss, seed=seed)
    cli("report --sweep_dir study")
    assert "Add seeds" in Path("study/report/tables.md").read_text()


def test_a_report_replaces_only_a_report(study, cli):
    cli("report --sweep_dir study")
    Path("study/report/mine.csv").touch()
    cli("report --sweep_dir study")
    assert Path("study/report/mine.csv").exists()
    assert "give it as --sweep_dir" in cli("report --run_dir study", status=2)


def test_two_settings_get_the_paired_t_test():
    scores = np.random.RandomState(0).randn(2, 5)
    [pair] = comparisons.paired(scores)
    assert pair.p == pytest.approx(stats.ttest_rel(*scores).pvalue)


@pytest.mark.parametrize("wildest", [1, 3, 20])
def test_equal_losses_rarely_seem_to_differ_and_an_erratic_one_hides_no_real_difference(wildest):
    """Thirteen losses and three seeds. Uncorrected, nearly every study would find a difference."""

    def found(scores):
        return {pair[:2] for pair in comparisons.paired(scores) if abs(pair.mean) > pair.least_mean(comparisons.LEVEL)}

    studies = np.random.RandomState(0).randn(400, 13, 3) * np.array([wildest] + [1] * 12)[:, None]
    assert np.mean([bool(found(scores)) for scores in studies]) < 0.1
    studies[:, 2] += 10
    assert np.mean([(1, 2) in found(scores) for scores in studies[:100]]) > 0.9


@pytest.mark.parametrize(("groups", "freedom"), [(2, 1), (3, 2), (13, 24), (13, 357), (120, 238)])
def test_the_studentized_range_is_scipy_s(groups, freedom):
    q = studentized.critical(0.05, groups, freedom)
    assert stats.studentized_range.sf(q, groups, freedom) == pytest.approx(0.05, rel=1e-5)
    for value in (0.1, q / 2, 1.4 * q):
        expected = stats.studentized_range.sf(value, groups, freedom)
        assert studentized.tail(value, groups, freedom) == pytest.approx(expected, rel=1e-5)


def test_the_rank_correlation_is_scipy_s_with_ties():
    x, y = np.random.RandomState(0).randint(0, 5, (2, 30))
    assert comparisons.rank_correlation(x, x + y) == pytest.approx(stats.spearmanr(x, x + y).statistic)


def test_the_work_of_a_report_grows_with_the_runs_and_no_faster(cli):
    def calls(seeds):
        for seed, loss in itertools.product(seeds, ("A1a", "B2", "MSE")):
            write_run(f"{loss}{seed}", np.random.RandomState(seed).rand(4), has_fit=True, loss=loss, seed=seed)
        with cProfile.Profile() as profile:
            cli("report --sweep_dir study")
        return pstats.Stats(profile).total_calls

    calls(range(2))  # which also imports
    assert calls(range(2, 20)) > calls(range(20, 100)) / 5


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_a_chart_puts_each_point_at_its_tick_and_keeps_a_spike(scale):
    values = np.where(np.arange(5001) == 1234, 4.0, 2.0) * scale
    drawn = chart.svg({"Title": {MARKUP: chart.Curve(np.arange(5001), *[values] * 3)}}, [MARKUP])
    root = ElementTree.fromstring(drawn)
    texts = {text.text: text for text in root.findall("{*}text")}
    points = np.array([point.split(",") for point in root.find("{*}polyline").get("points").split()], float)
    assert len(points) < 310 and f"{MARKUP[:40]}…" in texts
    assert points[:, 1].min() == pytest.approx(float(texts[f"{4 * scale:,g}"].get("y")) - 4)
    assert points[-1, 0] == float(texts["5,000"].get("x"))


def test_text_stays_text():
    table = Sheet("t", "T", "", ["a", "b"], [[MARKUP + "\n# x", -1.5]])
    assert r"| =\<img src=x onerror=alert(1)\> \| \$a\_b\$ \& \\input{x} \# x | -1.5 |" in table.markdown()
    assert r"\textbar{} \$a\_b\$ \& \textbackslash{}input\{x\} \# x & -1.5 \\" in table.latex()
    assert list(csv.reader(table.csv().splitlines(keepends=True)))[1] == [f"'{MARKUP}\n# x", "-1.5"]


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_the_page_in_a_browser(study, cli):
    cli("report --sweep_dir study")
    shutil.move("study/report/report.html", "alone.html")
    shutil.rmtree("study")
    with chromium() as browser:
        browser.set_window_size(500, 800)
        browser.get(Path("alone.html").absolute().as_uri())

        def value(script):
            return browser.execute_script(f"return {script}")

        assert MARKUP in value("document.body.innerText") and "0.20 ± 0.10" in value("document.body.innerText")
        assert value("[...document.images].map(image => image.naturalWidth > 0)") == [True] * (3 + 4)
        assert value("[...document.links].every(link => document.querySelector(link.hash))")
        assert value("document.documentElement.scrollWidth <= innerWidth") and not browser.get_log("browser")
