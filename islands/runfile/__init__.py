"""The HDF5 file of a run: its settings, and its checkpoint or its results."""
