"""Panda MNIST: its data, front end, validation, submission and judge."""
