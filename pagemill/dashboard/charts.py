"""Charts as SVG. Prefect's older UI draws no Mermaid, and both UIs show an SVG image."""

from collections.abc import Callable
from itertools import count
from xml.etree.ElementTree import Element, tostring

import leather  # type: ignore[import-untyped,unused-ignore]

from pagemill.dashboard.series import Series

WIDTH, HEIGHT, BAR_HEIGHT = 340, 150, 22
MOST_BARS = 8
BLUE, RED = "#3b82f6", "#e5484d"
_SETBACKS = {"error", "crash", "outage", "too late"}

# An image cannot see the page's theme, so these must stand out on both white and near-black.
vars(leather.theme).update(
    background_color="none",
    label_color="#787f8c",
    tick_color="#8882",
    zero_color="#888",
    tick_font_family="sans-serif",
    tick_font_size=12,
    tick_font_char_height=12,
    tick_font_char_width=7,
    margin=0.025,
)


def columns(series: Series) -> str:
    """For values over time."""
    labels, values = zip(*series.points, strict=True)
    # By position, since a time of day can come twice.
    places = [str(place) for place in range(len(labels))]
    chart = leather.Chart()
    chart.add_columns(list(zip(places, values, strict=True)), fill_color=BLUE)
    chart.set_x_scale(leather.Ordinal(places))
    # Counted from near the end, where a label still has room on its right.
    labelled = places[-1 - len(places) // 12 :: -max(len(places) // 4, 1)]
    chart.add_x_axis(labelled, _format(lambda place: labels[int(place)]))
    top = _round_up(max(values))
    chart.set_y_scale(_Linear(top))
    chart.add_y_axis([0, top // 2, top], _format(_short))
    return _svg(chart, HEIGHT)


def bars(series: Series) -> str:
    """For parts of a whole. Each is labelled with its number, as a small part has no width."""
    points = series.points[:MOST_BARS]
    places = [str(place) for place in range(len(points))]
    labels = [f"{name[:16]}: {value:,.0f}" for name, value in points]
    chart = leather.Chart()
    chart.add_bars(
        [(value, place) for place, (_, value) in zip(places, points, strict=True)],
        fill_color=lambda bar: RED if points[int(bar.y)][0] in _SETBACKS else BLUE,
    )
    chart.set_x_scale(_Linear(max(value for _, value in points)))
    chart.add_x_axis([0], _format(lambda _: ""))
    chart.set_y_scale(leather.Ordinal(places[::-1]))
    chart.add_y_axis(places, _format(lambda place: labels[int(place)]))
    return _svg(chart, BAR_HEIGHT * len(points) + 38)


class _Linear(leather.Scale):  # type: ignore[misc]
    """From zero to exactly `top`. The library's own moves its ends to ticks of its choosing."""

    def __init__(self, top: float) -> None:
        self._top = top

    def contains(self, value: float) -> bool:
        return 0 <= value <= self._top

    def project(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * value / self._top, 1)


def _round_up(value: float) -> int:
    """To a number whose half is round too."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in tops if top >= value))


def _short(value: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return str(value)


def _format(label: Callable[..., str]) -> Callable[..., str]:
    return lambda value, *_: label(value)


def _svg(chart: leather.Chart, height: int) -> str:
    size = {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg")
    root.append(chart.to_svg_group(WIDTH, height))
    return tostring(root, encoding="unicode")
