"""Readers of image files: folders, archives and TensorFlow Datasets."""
