"""Which files count as pictures, for sources and labelled folders alike."""

from pathlib import Path

PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}


def is_picture(path: Path) -> bool:
    """Of a folder's entries. Hidden files, such as a Mac's resource forks, are not."""
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
