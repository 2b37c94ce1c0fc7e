from pathlib import Path

import pandas as pd


def read():
    return pd.read_csv(Path(__file__).with_name("t.csv"), dtype=str)
