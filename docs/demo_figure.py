"""Draw the README's figure from the results of ``make demo``: ``python docs/demo_figure.py``."""

from pathlib import Path

from matplotlib.figure import Figure

from probestats import report, stores

probe, pca, alignment = (
    stores.open_store(f"demo/results/{name}.zarr")
    for name in ("probe_mass_mean_cities", "pca_cities", "alignment")
)
figure = Figure(figsize=(12, 3.3), layout="constrained")
left, middle, right = figure.subplots(1, 3, width_ratios=[4, 3, 4])
report.plot_probe(probe, ax=left).set_title("Is the city in that country?")
report.plot_pca(pca.isel(statement=pca["dataset"] == "cities"), layer=16, ax=middle)
report.plot_alignment(alignment, pairs=[("cities", "neg_cities")], ax=right)
right.set_title("Statements against their negations")
figure.savefig(Path(__file__).with_name("demo.png"), dpi=100, metadata={"Software": None})
