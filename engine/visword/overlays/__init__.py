"""Burned-in text, drawn marks and a scanner's screen: hiding them from viewers, and from the extractors."""
