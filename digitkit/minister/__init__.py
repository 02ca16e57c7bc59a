"""MiNISTer: its slips, ensemble, Kattis program and shift check."""
