"""What the reproductions share: their options, and how they show tables and figures."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from odecomp.studies import remarks


def options(description: str | None, parallel: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="only a few data sets")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the results")
    if parallel:
        parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    return parser


def show(table: pd.DataFrame, folder: Path, name: str) -> None:
    """Print the table, and save it as CSV."""
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / f"{name}.csv")
    print(f"\n{name}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)


def save(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=90)
    print(f"\nWrote {folder / name}.png")


def stacked(studies: dict, names: list[str]) -> pd.DataFrame:
    """Several studies as one table, after printing what went wrong in each."""
    for label, table in studies.items():
        if said := remarks(table):
            print(f"{label}: {said}")
    return pd.concat(studies, names=names)
