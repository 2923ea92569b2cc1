import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from scope_daemon.clinical.evidence import judge
from scope_daemon.performance import (
    GOOD_FILM,
    Clarity,
    Colouring,
    Deposit,
    FieldEvidence,
    Measured,
    Performance,
    Plainness,
    Rate,
)

MODEL = Performance(
    sensitivity=Rate(value=0.9, low=0.8, high=0.96),
    false_positive_rate=Rate(value=0.001, low=0, high=0.005),
    curve=[(0.0005, 0.85), (0.005, 0.97)],
)
MEASURED = Measured(
    performance=MODEL,
    unmistakable_by_chance=0.0008,
    plainness=Plainness(intercept=-1, slope=1, spread=0.4),
    losses=(1.5, 2, 0.3),
)


def field(plain=0, red_cells=10_000, clarity=GOOD_FILM, measured=MEASURED, **deposit):
    return FieldEvidence(
        red_cells=red_cells,
        unmistakable=plain,
        colouring=Colouring.centre,
        measured=measured,
        clarity=clarity,
        deposit=Deposit(**deposit),
    )


def judged(*fields):
    return judge(fields)


def test_a_clean_good_film_has_the_models_own_rates_and_no_finding():
    slide = judged(field(), field())
    assert slide.performance.sensitivity.value == pytest.approx(0.9)
    assert slide.performance.false_positive_rate == MODEL.false_positive_rate
    assert (slide.findings, slide.unmistakable) == ((), False)


def test_a_clean_slide_needs_more_plain_parasites_than_any_negative_gives():
    assert not judged(*[field(8)] * 20).unmistakable
    assert judged(*[field(14)] * 20).unmistakable


def test_a_few_plain_cells_on_a_small_slide_are_left_to_a_reviewer():
    assert not judged(field(4, red_cells=200)).unmistakable


def test_what_the_slides_own_deposit_explains_is_no_evidence():
    dirty = field(150, specks_per_cell=0.33, tried=64, flagged=8, unmistakable=2)
    slide = judged(*[dirty] * 20)
    assert not slide.unmistakable
    assert slide.performance.false_positive_rate.value == pytest.approx(0.001 + 0.33 / 8)
    assert [finding.code for finding in slide.findings] == ["dirty_film"]
    assert judged(*[dirty.model_copy(update={"unmistakable": 400})] * 20).unmistakable


def test_one_patch_of_deposit_is_not_averaged_away_by_clean_fields():
    patch = field(900, specks_per_cell=0.5, tried=64, flagged=20, unmistakable=12)
    assert not judged(patch, *[field(specks_per_cell=0.03, tried=64)] * 19).unmistakable


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"contrast": 0.08}, "pale_film"),
        ({"blur_um": GOOD_FILM.blur_um + 0.5}, "blurred_film"),
        ({"slope_rad_per_um": GOOD_FILM.slope_rad_per_um + 3}, "dry_film"),
    ],
)
def test_an_unclear_film_is_named_and_expected_to_lose_parasites(change, code):
    slide = judged(field(clarity=GOOD_FILM.model_copy(update=change)))
    assert [finding.code for finding in slide.findings] == [code]
    assert slide.performance.sensitivity.value < 0.8
    assert slide.performance.curve[0][1] < 0.75


def found(candidates, plain, red_cells=200_000):
    seen = field(plain, red_cells).model_copy(update={"candidates": candidates})
    return judged(seen).performance.sensitivity


@pytest.mark.parametrize(("true", "percent"), [(0.4, 5), (0.65, 5), (0.8, 0.5), (0.96, 0.5)])
def test_the_share_of_plain_parasites_says_how_many_are_missed_though_the_cells_look_clear(
    true, percent
):
    flagged = 2000 * percent * true
    rate = found(round(flagged + 200), round(flagged * expit(logit(true) - 1)))
    assert rate.low < true < rate.high
    assert rate.value == pytest.approx(true, abs=0.15)


def test_doubtful_cells_alone_widen_the_interval_and_leave_the_count():
    rate = found(3000, 100)
    assert (rate.value, rate.high) == pytest.approx((0.9, 0.96))
    assert rate.low < 0.3


def test_the_false_candidates_of_a_negative_slide_are_not_taken_for_faint_parasites():
    assert found(900, 5).low == pytest.approx(0.8)


def test_a_field_without_colour_gives_the_slide_the_poorer_figures():
    poorer = MODEL.model_copy(update={"sensitivity": Rate(value=0.7, low=0.6, high=0.8)})
    grey = field(measured=MEASURED.model_copy(update={"performance": poorer}))
    assert judged(field(), grey).performance.sensitivity.value == pytest.approx(0.7)


@settings(derandomize=True, max_examples=60)
@given(
    st.builds(Clarity, **dict.fromkeys(Clarity.model_fields, st.floats(-0.1, 8))),
    st.floats(0, 3),
    st.lists(st.integers(0, 64), min_size=3, max_size=3).map(sorted),
    st.integers(0, 10_000),
)
def test_dirt_and_haze_only_ever_weaken_the_evidence(clarity, specks, counts, plain):
    deposit = dict(zip(("unmistakable", "flagged", "tried"), counts, strict=True))
    seen = field(plain, clarity=clarity, specks_per_cell=specks)
    slide = judged(seen.model_copy(update={"deposit": Deposit(specks_per_cell=specks, **deposit)}))
    hits, false = slide.performance.sensitivity, slide.performance.false_positive_rate
    assert hits.low <= hits.value <= hits.high
    assert slide.unmistakable or hits.value <= 0.9 + 1e-9
    assert false.low <= false.value <= false.high
    assert false.value >= 0.001
    assert np.all(np.diff(slide.performance.curve, axis=0) >= 0)
    assert slide.unmistakable <= judged(field(plain)).unmistakable
