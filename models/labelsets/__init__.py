"""Labelled pictures and key masks on disk: one legend type, and a file for each format."""
