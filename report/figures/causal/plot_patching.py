"""The map of activation patching."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from ...selection import passes
from .. import mpl
from ..style import axes, documented, pick, plain


@documented
def plot_patching(result: xr.Dataset, *, ax: mpl.Axes | None = None) -> mpl.Axes:
    """Draw the change in logit difference from patching one state, by layer and token.

    Blue moves the answer towards true. A dot marks a cell that is shown to, after adjustment
    over the whole map, and the title gives the layers that are suggested for interventions.

    Parameters
    ----------
    result
        A result of `analysis.effects` on the store that `activations.patch` writes.
    {ax}

    Examples
    --------
    >>> from probestats import activations, analysis, report
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> patches = activations.patch(model, "cities", "patches.zarr", layers=[0, 1], max_pairs=16)
    >>> report.plot_patching(analysis.effects(patches)).get_title()
    'suggested layers: ...'
    """
    changes = pick(check_result(result, "patching"), metric="change").transpose("token", "layer")
    ax = axes(ax)
    values = changes["estimate"].to_numpy()
    limit = np.abs(np.nan_to_num(values)).max() or 1
    image = ax.imshow(values, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    rows, columns = np.nonzero(passes(changes) & (values > 0))
    ax.scatter(columns, rows, s=9, color="black", edgecolors="white", linewidths=0.5)
    step = -(-values.shape[1] // 16)
    ax.set_xticks(range(0, values.shape[1], step), changes["layer"].to_numpy()[::step])
    ax.set_yticks(range(len(values)), [plain(token) for token in changes["token"].to_numpy()])
    suggested = result.attrs["suggested_layers"]
    ax.set(xlabel="layer", ylabel="token", title=f"suggested layers: {suggested or 'none'}")
    ax.figure.colorbar(image, ax=ax, label="change in logit difference")
    return ax
