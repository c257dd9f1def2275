import itertools

import numpy as np
import pytest

from threegan_jax.inference.rendering.seams import optimise_seams


def compute_energy(selection, costs, features, weights):
    energy = np.take_along_axis(costs, selection[None], 0).sum()
    for p in np.ndindex(selection.shape):
        for q in (p[0] + 1, p[1]), (p[0], p[1] + 1):
            if q[0] < selection.shape[0] and q[1] < selection.shape[1]:
                difference = features[selection[p]] - features[selection[q]]
                energy += sum(weights[cell] * np.linalg.norm(difference[cell]) for cell in (p, q))
    return energy


@pytest.mark.parametrize("seed", range(4))
def test_optimise_seams_matches_exhaustive_search_for_two_sources(seed):
    rng = np.random.default_rng(seed)
    problem = 3 * rng.random((2, 3, 3)), rng.random((2, 3, 3, 2)), rng.uniform(0.1, 1, (3, 3))
    selections = (np.reshape(x, (3, 3)) for x in itertools.product(range(2), repeat=9))
    expected = min(compute_energy(selection, *problem) for selection in selections)
    assert compute_energy(optimise_seams(*problem), *problem) == pytest.approx(expected, abs=0.05)


def test_optimise_seams_moves_a_seam_out_of_a_region_of_high_weight():
    columns = np.broadcast_to(np.arange(12.0), (4, 12))
    costs = np.stack([columns, 11 - columns]) / 3  # alone, they put the seam between columns 5 and 6
    features = np.stack([np.zeros((4, 12, 1)), np.ones((4, 12, 1))])
    selection = optimise_seams(costs, features, np.where((columns >= 4) & (columns < 8), 10.0, 0.1))
    assert (selection[:, 0] == 0).all() and (selection[:, -1] == 1).all()
    assert len(np.unique(selection[:, 4:8])) == 1
