"""Times and amounts, short enough for a table."""

from collections.abc import Mapping

from rq_prio.phrases import quantity


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}d{hours:02}h" if days else f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def resources(amounts: Mapping[str, float]) -> str:
    return ",".join(f"{name}={quantity(amount)}" for name, amount in sorted(amounts.items()))
