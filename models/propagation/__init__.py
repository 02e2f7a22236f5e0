"""Labels for every frame from a few key masks, after Budvytis, Badrinarayanan and Cipolla (2011)."""
