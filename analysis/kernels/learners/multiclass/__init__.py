"""The probing methods for more than two classes. Their scores are (fit, row, class)."""
