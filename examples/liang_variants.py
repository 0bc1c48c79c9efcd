"""Does PCMCI+ score better on Liang et al.'s catchments with a nonlinear test, or unfilled gaps?"""

import argparse

from xcausal.synthetic import rainfall_runoff, score, snowmelt

MODELS = (rainfall_runoff, snowmelt)
PAPER = {"tau_max": 2, "anomalies": False, "correction": "none", "significance": "analytic"}


def print_row(label, data, **options):
    """Accuracy with its standard error, TPR and FPR, for each model."""
    cells = []
    for model in MODELS:
        ds = model(**data)
        scores = score(ds.causal.pcmciplus(**PAPER, **options), ds)
        mean, error = scores.mean(), scores.accuracy.std(ddof=1) / scores.accuracy.count() ** 0.5
        cells += [f"{mean.accuracy:.2f} ± {error:.2f}", f"{mean.tpr:.2f}", f"{mean.fpr:.2f}"]
    print("| " + " | ".join([label, *cells]) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=["gaps", "test"])
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--realisations", type=int, default=100)
    arguments = parser.parse_args()
    size = {"steps": arguments.steps, "realisations": arguments.realisations}

    print("| | S1 accuracy | TPR | FPR | S2 accuracy | TPR | FPR |\n" + "|---" * 7 + "|")
    if arguments.question == "test":
        for test in ("parcorr", "cmi_knn"):
            print_row(test, size, test=test)
        return
    for gaps in ("synchronous", "asynchronous"):
        for missing in (0.1, 0.3, 0.6):
            for fill, label in (("mean", "filled"), (None, "left")):
                data = size | {"missing": missing, "gaps": gaps, "fill": fill}
                print_row(f"{missing:.0%} {gaps}, {label}", data)


if __name__ == "__main__":
    main()
