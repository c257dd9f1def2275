"""Users' own code: loading it, detecting edits to it, and the metrics that it registers."""
