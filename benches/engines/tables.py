"""Reads the bar files for the peers."""

from dataclasses import dataclass

import pandas as pd

from engines.workloads import Workload


@dataclass
class Bars:
    days: pd.DatetimeIndex
    # One for each symbol.
    tables: list[pd.DataFrame]


def read(workload: Workload, columns: list[str]) -> Bars:
    """Every symbol has the same days, so only the first file's are parsed."""
    files = workload.files()
    days = pd.to_datetime(pd.read_csv(files[0], usecols=[0]).iloc[:, 0], format=workload.date_format)
    tables = [pd.read_csv(file, usecols=lambda name: name.lower() in columns, dtype=float) for file in files]
    return Bars(pd.DatetimeIndex(days), [table.rename(columns=str.lower) for table in tables])
