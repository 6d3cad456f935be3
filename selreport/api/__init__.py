"""The front door: it calls the steps in order."""
