"""One trainer for every stage of every preset."""
