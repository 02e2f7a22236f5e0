"""`skyground find`: the moments that matter in many recordings, as a list, a contact sheet or frames to correct."""
