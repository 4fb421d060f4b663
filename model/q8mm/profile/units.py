"""Projected figures as text, to three digits."""

NOTHING = "-"


def figure(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}" if value >= 100 or not value else f"{value:#.3g}"


def with_unit(value: float | None, unit: str) -> str:
    """With the prefix that suits it."""
    if not value:
        return NOTHING
    scales = {"G": 1e9, "M": 1e6, "k": 1e3, "": 1} if unit == "B" else {"": 1, "m": 1e-3, "µ": 1e-6}
    prefix = next((prefix for prefix, scale in scales.items() if value >= scale), list(scales)[-1])
    return f"{figure(value / scales[prefix])} {prefix}{unit}"
