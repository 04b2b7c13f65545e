"""Matplotlib figures as image addresses that hold their own SVG."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "recsys",
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "axes.formatter.limits": (-6, 9),
}
_WIDTH = 5.2
Series = Mapping[str, Sequence[Any]]


@contextmanager
def _chart(image: list[str], height: float) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):
        figure, text = Figure((_WIDTH, height), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        yield axes
        if len(axes.get_legend_handles_labels()[1]) > 1:
            figure.legend(loc="outside upper center", ncols=3, fontsize=8.5, columnspacing=1)
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    image.append("data:image/svg+xml;base64," + base64.b64encode(text.getvalue()).decode())


def bars(names: Sequence[str], series: Series, label: str, errors: Series | None = None) -> str:
    """Horizontal bars, a group for each name. `errors` are standard errors, drawn at 95%."""
    image: list[str] = []
    with _chart(image, 1.0 + len(names) * (0.12 + 0.11 * len(series))) as axes:
        thickness, places = 0.8 / len(series), np.arange(len(names))
        for n, (name, values) in enumerate(series.items()):
            spread = None if errors is None else 1.96 * np.array(errors[name])
            offsets = places + (n - (len(series) - 1) / 2) * thickness
            drawn = axes.barh(offsets, values, thickness, xerr=spread, label=name, ecolor="#444")
            axes.bar_label(drawn, fmt="%.3g", padding=3, fontsize=7.5)
        axes.set_yticks(places, [name[:40] for name in names])
        axes.margins(x=0.18, y=0.01)
        axes.set(xlabel=label, xlim=(0, None))
        axes.invert_yaxis()
    return image[0]


def lines(
    series: Mapping[str, Any],
    x_label: str,
    y_label: str,
    scale: Literal["counts", "logarithmic", "dates"] = "counts",
) -> str:
    """Each series is its x values and its y values."""
    image: list[str] = []
    with _chart(image, 2.9) as axes:
        for name, (x, y) in series.items():
            axes.plot(x, y, marker=".", markersize=4, label=name)
        if scale == "logarithmic":
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter("")
        elif scale == "counts":
            axes.locator_params("x", integer=True)
        else:
            days = np.unique(np.array(x, "datetime64[D]"))
            axes.set_xticks(days[:: len(days) // 6 + 1])
        axes.xaxis.set_major_formatter(DateFormatter("%b %d") if scale == "dates" else "{x:,.0f}")
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, None))
    return image[0]
