"""The built-in extractors. `visword.features.registry` lists them."""
