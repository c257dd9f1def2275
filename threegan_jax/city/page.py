"""The static HTML page of `--steps`, which shows each filled wall before and after."""

import html
from collections import Counter
from collections.abc import Iterable
from urllib.parse import quote

from threegan_jax.jobs.journal import Record

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>threegan city</title>
<style>
  :root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; }
  body { max-width: 1300px; margin: 1.5rem auto; padding: 0 1rem; }
  section { border-top: 1px solid #8886; padding: 0.5rem 0 1rem; overflow-wrap: anywhere; }
  h2 { font-size: 1rem; margin: 0.3rem 0; }
  p { margin: 0.2rem 0; }
  div { display: grid; grid-template-columns: 1fr 1fr; gap: 0.5rem; }
  img { width: 100%; height: 22rem; object-fit: contain; background: #8882; }
</style>
"""


def render_page(records: Iterable[Record]) -> bytes:
    """Returns the page for report `records`: filled walls by ascending confidence, then the skip reasons."""
    records = list(records)
    filled = sorted(
        (item for item in records if item["status"] == "filled"),
        key=lambda item: (item["confidence"], item["wall"]),
    )
    statuses = Counter(record["status"] for record in records)
    reasons = Counter(" ".join(item["notes"]) for item in records if item["status"] in ("skipped", "failed"))
    counts = ", ".join(f"{count} {name}" for name, count in sorted(statuses.items()))
    parts = [
        _HEAD,
        f"<h1>{len(records)} walls: {counts}</h1>",
        "<p>Before on the left, after on the right. The lowest confidence is first.</p>",
        *map(_render_wall, filled),
    ]
    if reasons:
        items = "".join(f"<li>{count} × {html.escape(reason)}" for reason, count in reasons.most_common())
        parts.append(f"<section><h2>Skipped and failed walls</h2><ul>{items}</ul></section>")
    return "\n".join(parts).encode(errors="backslashreplace")


def _render_wall(record: Record) -> str:
    url = quote(record["wall"], errors="surrogateescape")
    images = "".join(
        f'<a href="{step}/{url}"><img loading="lazy" alt="{label}" src="{step}/{url}"></a>'
        for step, label in (("wall", "before"), ("result", "after"))
    )
    summary = f"Filled {record['filled']:.1%}, confidence {record['confidence']:.2f}."
    text = " ".join(
        [f"Building {record['building']}, surface {record['surface']}.", summary, *record["notes"]]
    )
    return (
        f"<section><h2>{html.escape(record['wall'])}</h2>"
        f'<p>{html.escape(text)} <a href="mask/{url}">Mask</a></p><div>{images}</div></section>'
    )
