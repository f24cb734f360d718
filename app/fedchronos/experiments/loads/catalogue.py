"""The methods that can be compared on loads. Free of heavy imports, since ``--help`` lists them."""

TTM_MODEL, CHRONOS_2 = "ibm-granite/granite-timeseries-ttm-r2", "chronos-2"
FAMILIES = ("bolt", "ttm", "ttm-full")
PRETRAINED, REAL_ONLY, FINE_TUNED = "pretrained", "real-only", "fine-tuned"
SWEPT_VARIANTS = (FINE_TUNED, "plain", "contrastive")
VARIANTS = {
    f"{family}-{variant}": (family, variant)
    for family in FAMILIES
    for variant in (PRETRAINED, REAL_ONLY, *SWEPT_VARIANTS)
}
NAIVE = ("last-week", "usual-week")
NEURAL = {"lstm": "LSTM", "autoformer": "Autoformer", "tft": "TFT"}
METHODS = (*NAIVE, CHRONOS_2, *VARIANTS, *NEURAL)
SHARES = (0.1, 0.25, 0.5, 1.0)
