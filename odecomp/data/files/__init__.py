"""Files and frames in, a table of raw cells out."""
