"""Reads a run's CSV and its report, with no tracker installed."""

import csv
import json
import re


def read_csv(folder):
    """The (step, value) pairs of metrics.csv, by name."""
    points = {}
    with open(folder / "metrics.csv", newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file, strict=True):
            name = row["name"].removeprefix("'")
            points.setdefault(name, []).append((int(row["step"]), float(row["value"])))
    return points


def data_in(page):
    (data,) = re.findall(r'type="application/json">(.*?)</script>', page.read_text("utf-8"))
    return json.loads(data)
