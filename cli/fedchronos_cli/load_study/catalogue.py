"""The methods that can be compared on loads. Free of heavy imports, since ``--help`` lists them."""

TTM_MODEL, CHRONOS_2 = "ibm-granite/granite-timeseries-ttm-r2", "chronos-2"
FAMILIES = ("bolt", "ttm", "ttm-full")
PRETRAINED, REAL_ONLY, FINE_TUNED = "pretrained", "real-only", "fine-tuned"
SWEPT_ARMS = (FINE_TUNED, "plain", "contrastive")
ARMS = {f"{family}-{arm}": (family, arm) for family in FAMILIES for arm in (PRETRAINED, REAL_ONLY, *SWEPT_ARMS)}
NAIVE = ("last-week", "usual-week")
NEURAL = {"lstm": "LSTM", "autoformer": "Autoformer", "tft": "TFT"}
METHODS = (*NAIVE, CHRONOS_2, *ARMS, *NEURAL)
SHARES = (0.1, 0.25, 0.5, 1.0)
