"""Cuts documents into passages and embeds those. To use a real model, replace `embed` and the model's `dimensions`."""

import re
import zlib

import numpy as np
import pandas as pd

DIMENSIONS = 256


def embed(text: str) -> np.ndarray:
    """Count each run of four letters under its hash, so that texts with like words get like vectors."""
    vector = np.zeros(DIMENSIONS, np.float32)
    for word in re.findall(r"\w{4,}", text.lower()):
        for start in range(len(word) - 3):
            vector[zlib.crc32(word[start : start + 4].encode()) % DIMENSIONS] += 1
    return vector


def passages(documents: pd.DataFrame) -> pd.DataFrame:
    """One row for each passage of a document, with its position and its embedding."""
    rows = documents.assign(text=documents["text"].str.split(" | ", regex=False)).explode("text")
    return rows.assign(position=rows.groupby("id").cumcount() + 1, embedding=rows["text"].map(embed))
