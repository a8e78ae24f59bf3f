"""The HTTP interface that NeuroNCAP calls."""
