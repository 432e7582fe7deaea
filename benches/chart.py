#!/usr/bin/env python3
"""Draw docs/speed.svg from the table of documents per second in docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LEFT, TOP, ROW, PIXELS_PER_TIME = 120, 44, 20, 90


def main() -> None:
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split("## Documents per second")[1].split("\n#")[0]
    table = [[cell.strip(" *×") for cell in line.strip("|").split("|")] for line in section.splitlines() if "|" in line]
    bars = [(f"{row[0]}, {row[1]}", float(row[-2])) for row in table[2:] if "mean" not in row[1]]
    width, height = LEFT + 60 + round(PIXELS_PER_TIME * max(ratio for _, ratio in bars)), TOP + ROW * len(bars) + 10
    peer = LEFT + PIXELS_PER_TIME
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="10" y="18" font-weight="bold">Documents per second, as a multiple of OpenVINO GenAI\'s</text>',
    ]
    for index, (label, ratio) in enumerate(bars):
        y, length = TOP + ROW * index, round(PIXELS_PER_TIME * ratio)
        shapes += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="15" fill="{["#2b6cb0", "#63a4e0"][index // 4 % 2]}"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 12}">{ratio:.1f}×</text>',
        ]
    shapes += [
        f'<line x1="{peer}" x2="{peer}" y1="{TOP - 4}" y2="{height - 8}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{peer}" y="{TOP - 8}" text-anchor="middle">OpenVINO GenAI</text>',
    ]
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    svg = "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
    (DOCS / "speed.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
