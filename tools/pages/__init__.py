"""The browser pages: the live view and the annotation tool."""
