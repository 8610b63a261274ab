"""Draws the harness's JSON lines, read from stdin, as a bar chart in SVG."""

import json
import sys

ROW, LABELS, BARS = 26, 170, 480

rates = {run["peer"]: run["c256"]["turns_per_s"] for run in map(json.loads, sys.stdin) if "c256" in run}
height = ROW * (len(rates) + 2)
print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" font-family="sans-serif" font-size="14">')
print('<rect width="100%" height="100%" fill="#fff"/>')
print(f'<text x="{LABELS}" y="22" font-weight="bold">Turns a second, 256 conversations at once</text>')
for row, (peer, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
    y, width = 36 + row * ROW, rate / max(rates.values()) * BARS
    fill = {"a2a": "#1f6feb", "bare": "#d0d7de"}.get(peer.split("-")[0], "#6e7781")
    print(f'<text x="{LABELS - 10}" y="{y + 15}" text-anchor="end">{peer}</text>')
    print(f'<rect x="{LABELS}" y="{y}" width="{width:.1f}" height="20" fill="{fill}"/>')
    print(f'<text x="{LABELS + width + 6:.1f}" y="{y + 15}">{rate:,.0f}</text>')
print("</svg>")
