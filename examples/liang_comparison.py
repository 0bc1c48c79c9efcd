"""Four methods on the synthetic catchments of Liang et al.: their Table 3 and Figures 4 to 6.

    python examples/liang_comparison.py --out figures     # the paper's size
    python examples/liang_comparison.py --size small      # a quick look

The methods run with the paper's tests. It states no maximum lag or embedding, so those are ours.
Liang et al., Inferring causal associations in hydrological systems: a comparison of methods,
doi:10.21203/rs.3.rs-4643196/v1.
"""

import argparse
import functools
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import xarray as xr

import xcausal
from xcausal.synthetic import rainfall_runoff, score, snowmelt

MODELS = {"S1": rainfall_runoff, "S2": snowmelt}
COLOURS = {"CCF": "#0072b2", "CCM": "#d55e00", "TE": "#009e73", "PCMCI+": "#cc79a7"}
RATES = {"tpr": "TPR", "accuracy": "Accuracy", "fpr": "FPR"}
# The paper's Table 3, in the order of COLOURS; in brackets, with indirect links left out.
PAPER = {
    ("S1", "tpr"): ["0.60", "1.00", "0.60", "0.97"],
    ("S1", "accuracy"): ["0.58 (0.60)", "0.42 (0.50)", "0.66 (0.69)", "0.85 (0.87)"],
    ("S1", "fpr"): ["0.43 (0.40)", "1.00 (1.00)", "0.30 (0.22)", "0.23 (0.22)"],
    ("S2", "tpr"): ["0.75", "1.00", "0.75", "1.00"],
    ("S2", "accuracy"): ["0.67 (0.89)", "0.36 (0.49)", "0.67 (0.89)", "0.96 (1.00)"],
    ("S2", "fpr"): ["0.38 (0.00)", "0.95 (0.93)", "0.38 (0.00)", "0.05 (0.00)"],
}


class Size(NamedTuple):
    realisations: int
    lengths: tuple[int, ...]  # the last is that of every other experiment
    noise_levels: tuple[int, ...]
    missing_shares: tuple[float, ...]


SIZES = {
    "small": Size(4, (100, 300), (2, 40), (0, 0.3)),
    "full": Size(
        realisations=100,
        lengths=(100, 300, 500, 1000, 2000),
        noise_levels=(2, 3, 5, 10, 20, 30, 40),
        missing_shares=(0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
    ),
}


def four_methods(ds, tau_max):
    """As in the paper: raw values, no correction, and one direction a pair for CCF and TE."""
    plain = {"tau_max": tau_max, "anomalies": False, "correction": "none"}
    results = {
        "CCF": ds.causal.ccf(tau_min=1, significance="analytic", one_way=True, **plain),
        "CCM": ds.causal.ccm(embedding_dim=3, significance="threshold", **plain),
        "TE": ds.causal.transfer_entropy(significance="shuffle", one_way=True, **plain),
        "PCMCI+": ds.causal.pcmciplus(pc_alpha=0.05, significance="analytic", **plain),
    }
    return xcausal.compare(**results)


def make_experiment(size, tau_max):
    """A function that gives the mean scores of both models with some setting changed."""

    @functools.cache
    def mean_scores(name, **settings):
        ds = MODELS[name](realisations=size.realisations, fill="mean", **settings)
        found = four_methods(ds, tau_max)
        both = [score(found, ds, ignore_indirect=ignore) for ignore in (False, True)]
        return stack(both, "indirect", ["wrong", "ignored"]).mean("realisation")

    def experiment(steps=size.lengths[-1], snr_db=40, missing=0, gaps="synchronous"):
        gaps = gaps if missing else "synchronous"
        settings = {"steps": steps, "snr_db": snr_db, "missing": missing, "gaps": gaps}
        return stack([mean_scores(name, **settings) for name in MODELS], "model", list(MODELS))

    return experiment


def stack(parts, dim, labels):
    return xr.concat(parts, dim).assign_coords({dim: list(labels)})


def print_table(scores):
    print("| Model | Score |", *(f"{method} | paper |" for method in COLOURS))
    print("|---" * (2 + 2 * len(COLOURS)) + "|")
    for (model, rate), theirs in PAPER.items():
        cells = []
        for method, paper in zip(COLOURS, theirs, strict=True):
            strict, lenient = scores[rate].sel({"model": model, "method": method}).values
            cells += [f"{strict:.2f}" + ("" if rate == "tpr" else f" ({lenient:.2f})"), paper]
        print("| " + " | ".join([model, RATES[rate], *cells]) + " |", flush=True)


def draw_sweeps(sweeps, path):
    """A row for each sweep, which maps the label of its axis to scores along ``x``."""
    columns = [(rate, model) for rate in ("tpr", "accuracy") for model in MODELS]
    size = (10, 0.6 + 2.3 * len(sweeps))
    figure, rows = plt.subplots(
        len(sweeps), 4, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for axes, (label, scores) in zip(rows, sweeps.items(), strict=True):
        for ax, (rate, model) in zip(axes, columns, strict=True):
            for method, colour in COLOURS.items():
                strict, lenient = scores[rate].sel({"model": model, "method": method}).T
                ax.plot(scores.x, strict, "o-", color=colour, markersize=3, label=method)
                if rate != "tpr":
                    ax.plot(scores.x, lenient, "--", color=colour, linewidth=1)
            ax.set(title=f"{RATES[rate]}, {model}", xlabel=label, ylim=(-0.03, 1.03))
    rows[0, 0].plot([], "--", color="grey", linewidth=1, label="indirect links left out")
    legend = rows[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=80)
    plt.close(figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--tau-max", type=int, default=2, help="the longest lag (default: 2)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figures")
    arguments = parser.parse_args()
    size, out = SIZES[arguments.size], arguments.out
    out.mkdir(parents=True, exist_ok=True)
    experiment = make_experiment(size, arguments.tau_max)

    def sweep(setting, values, **fixed):
        scores = [experiment(**{setting: value}, **fixed) for value in values]
        return stack(scores, "x", values)

    print_table(experiment())
    draw_sweeps({"steps": sweep("steps", size.lengths)}, out / "liang-length.png")
    noise = sweep("snr_db", size.noise_levels)
    draw_sweeps({"signal to noise (dB)": noise}, out / "liang-noise.png")
    missing = {
        f"share missing, {gaps}": sweep("missing", size.missing_shares, gaps=gaps)
        for gaps in ("synchronous", "asynchronous")
    }
    draw_sweeps(missing, out / "liang-missing.png")


if __name__ == "__main__":
    main()
