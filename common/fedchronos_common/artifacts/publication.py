"""An index of public prices, as the server sends it and both ends store it."""

import numpy as np
from pydantic import ConfigDict

from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.protocol import MOST_CROPS, Publication
from fedchronos_common.records import Record

PUBLISHED_DAYS = 3700  # as far as a forecast looks back


def to_publication(index: MarketIndex) -> tuple[Publication, np.ndarray]:
    """Keep the recent years of the crops with the most prices."""
    skipped = max(index.level.shape[1] - PUBLISHED_DAYS, 0)
    rows = np.sort(np.argsort(-index.markets.sum(1), kind="stable")[:MOST_CROPS])
    terms = Publication.checked(
        first_day=index.first_day + skipped, crops=[index.crops[row] for row in rows], members=sorted(index.members)
    )
    return terms, np.stack([index.level[rows, skipped:], index.markets[rows, skipped:]]).ravel()


class StoredPublication(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    format: int = 1
    terms: Publication
    values: bytes  # little-endian float32

    @classmethod
    def of(cls, terms: Publication, values: np.ndarray) -> "StoredPublication":
        return cls(terms=terms, values=values.astype("<f4").tobytes())

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.values, "<f4")

    def index(self) -> MarketIndex:
        """Raise ``ValueError`` for values that no index has."""
        crops = self.terms.crops
        level, markets = self.array.reshape(2, len(crops), -1).copy()
        if (
            not level.size
            or len(set(crops)) < len(crops)
            or np.any(np.abs(level) > 100)
            or not np.all((markets >= 0) & (markets < 1e6))
        ):
            raise ValueError("this is no index")
        return MarketIndex(self.terms.first_day, level, markets, crops, frozenset(self.terms.members))
