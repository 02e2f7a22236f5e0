"""Video files and picture folders."""
