"""The annotation methods. `registry` lists them."""
