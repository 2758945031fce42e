"""`learn`: fitting the metric and the annotator to a collection's labels, and storing them."""
