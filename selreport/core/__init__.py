"""The seams between the models and everything that uses them. Nothing here fits."""
