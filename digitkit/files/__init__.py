"""Images in memory, the file formats, the built-in MNIST and the output folder."""
