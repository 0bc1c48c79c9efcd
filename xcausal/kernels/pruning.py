"""Cost-complexity pruning of a regression tree (Breiman et al. 1984), at every level at once."""

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, kernel


@kernel
def collapse_levels(
    left: Ints, right: Ints, loss: Floats, branch: Floats, leaves: Floats, level: Floats
) -> None:
    """The cost per leaf from which each node is no longer split; zero for the tree's leaves.

    Children come after their parents, and a leaf's are -1. ``loss`` is a node's as a leaf;
    ``branch`` and ``leaves`` are workspaces.
    """
    for node in range(len(left)):
        level[node] = np.inf if left[node] >= 0 else 0.0
    reached = 0.0
    while level[0] == np.inf:
        weakest, least = 0, np.inf
        for node in range(len(left) - 1, -1, -1):
            branch[node], leaves[node] = loss[node], 1.0
            if level[node] == np.inf:
                branch[node] = branch[left[node]] + branch[right[node]]
                leaves[node] = leaves[left[node]] + leaves[right[node]]
                gain = (loss[node] - branch[node]) / (leaves[node] - 1.0)
                if gain <= least:
                    weakest, least = node, gain
        reached = max(reached, least)
        level[weakest] = reached
        for node in range(weakest, len(left)):
            if left[node] >= 0:
                level[left[node]] = min(level[left[node]], level[node])
                level[right[node]] = min(level[right[node]], level[node])
