"""The parts of reproduce.py. Nothing here is needed to solve either task."""
