"""Label prediction from an image's labeled neighbors."""
