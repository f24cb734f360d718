"""The peer of `fedchronos forecast`: Chronos-2's predict_df, as its own examples use it.

python benchmarks/stock_forecast.py FILE OUT

FILE is a parquet file with state, market, date and modal_price.
"""

import sys

import pandas as pd
from chronos import BaseChronosPipeline


def main(file: str, out: str) -> None:
    rows = pd.read_parquet(file)
    rows["item_id"] = rows["state"].astype(str) + ", " + rows["market"].astype(str)
    wide = rows.pivot_table("modal_price", "date", "item_id").asfreq("D")
    # Each series runs from its first price to the file's last day, and the library asks for three days of it.
    begun = wide.notna().cummax()
    begun.iloc[-3:] = True
    daily = wide.melt(ignore_index=False, value_name="target")[begun.melt()["value"].to_numpy()].reset_index()
    pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    pipeline.predict_df(daily, timestamp_column="date", prediction_length=64).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
