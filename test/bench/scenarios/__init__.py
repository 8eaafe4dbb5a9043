"""Each module has a one-line description and run(stage, findings)."""
