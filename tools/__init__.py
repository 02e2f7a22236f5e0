"""The command line and the browser pages."""
