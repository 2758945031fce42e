"""The built-in recipes, in the form of a recipe file. `--help` imports this module."""

DEFAULT_RECIPE = "deep"

PRESETS: dict[str, dict[str, object]] = {
    "deep": {
        "channels": [{"extractor": "deep", "weight": 0.8, "words": 512}, {"extractor": "salient", "weight": 0.2}],
        "copies": True,
    },
    "salient": {"channels": [{"extractor": "salient"}]},
    "weakly": {"channels": [{"extractor": "weakly", "words": 1000}]},
    "sift": {"channels": [{"extractor": "sift", "words": 1000}]},
    "surf": {"channels": [{"extractor": "surf", "words": 1000}]},
    "patches": {"channels": [{"extractor": "patches", "words": 700, "pca": 8, "position": 3.0}]},
    "lbp": {"channels": [{"extractor": "lbp"}]},
}
