"""Cameras: USB, RTSP and HTTP, with reconnection and checks that a picture is fresh."""
