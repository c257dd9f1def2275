"""`threegan edit`: a loopback web server, and a page on which results are reviewed and corrected."""
