import numpy as np
import pytest
from reference import rough, smooth

from skrd.fcnn.data import fill_fields, fill_gaps, in_large_holes
from skrd.fcnn.data._mending import mend


@pytest.mark.parametrize("shape", [(9, 60), (1, 30, 30), (6, 20, 20)])
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_a_smooth_movie_is_filled_closely(shape, share):
    movie = smooth(*shape, width=4)
    holed = np.where(rough(*shape) > 1 - 2 * share, np.nan, movie)
    filled = fill_gaps(holed)
    assert np.abs(filled - movie).mean() < 0.01 * share
    np.testing.assert_array_equal(filled[holed == holed], movie[holed == holed])


def test_a_plane_is_filled_exactly_and_a_wide_hole_stays_in_range():
    fields = np.float32(np.add(*np.ogrid[:40, :40]))[None, None]
    holed = fields.copy()
    holed[..., 3:6, 3:6] = holed[..., 20:, 15:] = np.nan
    filled = fill_fields(holed)
    assert filled.dtype == np.float32
    np.testing.assert_allclose(filled[..., :10, :10], fields[..., :10, :10], atol=1e-2)
    assert 0 <= filled.min() <= filled.max() <= fields.max()


def test_only_wide_holes_count_as_large():
    missing = np.zeros((1, 20, 20), bool)
    missing[0, 2, 2] = missing[0, 10:14, 10:14] = True
    large = in_large_holes(missing)[0]
    assert large[8:16, 8:16].all()
    assert not large[:6, :6].any()


@pytest.mark.parametrize("sign", [1, -1])
def test_values_past_a_limit_are_filled_without_bias(sign):
    true = np.random.default_rng(0).normal(0, 1, (20, 1, 500))
    is_clipped, bounds = sign * true > 1.5, np.empty((2, *true.shape))
    bounds[0], bounds[1] = -np.inf, np.inf
    bounds[int(sign < 0)][is_clipped] = sign * 1.5
    filled = mend(np.where(is_clipped, np.nan, true), bounds, None).frames
    assert filled[is_clipped].mean() == pytest.approx(true[is_clipped].mean(), rel=0.05)
