"""Seam optimisation by α-expansion (Boykov et al. 2001), with the seam cost of Agarwala et al. (2004)."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

CAPACITY_SCALE = 256  # the solver takes integer capacities


def optimise_seams(costs: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Assigns one of K sources to each cell of a grid, with one expansion move per source.

    The energy is the sum of the cells' `costs`, plus, for neighbours p and q with sources a and b,
    weights[p]·‖features[a, p] − features[b, p]‖ + the same at q.

    Args:
        costs: (K, h, w), finite.
        features: (K, h, w, C), the content of each source in each cell.
        weights: (h, w) seam weights. Cells of weight 0 are excluded, and keep their cheapest source.

    Returns:
        (h, w) source indices.
    """
    selection, active = costs.argmin(0), weights > 0
    node_ids = np.cumsum(active).reshape(active.shape) - 1
    horizontal, vertical = active[:, :-1] & active[:, 1:], active[:-1] & active[1:]
    first = np.concatenate([node_ids[:, :-1][horizontal], node_ids[:-1][vertical]])
    second = np.concatenate([node_ids[:, 1:][horizontal], node_ids[1:][vertical]])
    costs, features = costs[:, active], features[:, active] * weights[active][:, None]

    def compute_seam_costs(a: np.ndarray | int, b: np.ndarray | int) -> np.ndarray:
        differences = [features[a, nodes] - features[b, nodes] for nodes in (first, second)]
        return np.sqrt(np.einsum("pnc,pnc->pn", differences, differences)).sum(0)

    labels, node_count = selection[active], costs.shape[1]
    sources, areas = np.unique(labels, return_counts=True)
    for source in sources[np.argsort(-areas)]:
        neither = compute_seam_costs(labels[first], labels[second])
        only_second = compute_seam_costs(labels[first], source)
        only_first = compute_seam_costs(source, labels[second])
        # The reduction of Kolmogorov and Zabih (2004). The seam cost is a metric, so no capacity is negative.
        switch_costs = costs[source] - costs[labels, np.arange(node_count)]
        switch_costs += np.bincount(first, only_first - neither, node_count)
        switch_costs -= np.bincount(second, only_first, node_count)
        labels[_find_minimum_cut(switch_costs, first, second, only_first + only_second - neither)] = source
    selection[active] = labels
    return selection


def _find_minimum_cut(
    unary: np.ndarray, first: np.ndarray, second: np.ndarray, pairwise: np.ndarray
) -> np.ndarray:
    """Returns the boolean x that minimises Σ unary·x + Σ pairwise·(1 − x[first])·x[second]."""
    nodes = np.arange(len(unary))
    source, sink = len(unary), len(unary) + 1
    tails = np.concatenate([first, np.where(unary > 0, source, nodes)])
    heads = np.concatenate([second, np.where(unary > 0, nodes, sink)])
    capacities = np.rint(CAPACITY_SCALE * np.concatenate([pairwise.clip(0), np.abs(unary)])).astype(np.int32)
    graph = sparse.csr_array((capacities, (tails.astype(np.int32), heads.astype(np.int32))), (sink + 1,) * 2)
    residual = (graph - csgraph.maximum_flow(graph, source, sink).flow) > 0
    reaches_sink = csgraph.breadth_first_order(residual.T.tocsr(), sink, return_predecessors=False)
    return np.isin(nodes, reaches_sink)
