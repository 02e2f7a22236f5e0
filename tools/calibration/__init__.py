"""Finding how a camera is mounted from a short drive."""
