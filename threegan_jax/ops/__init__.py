"""Array operations that the prior, the networks and the data pipeline share."""
